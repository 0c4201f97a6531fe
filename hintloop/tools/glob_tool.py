from hintloop.messages import Json
from hintloop.permissions.actions import Action
from hintloop.tools.base import BaseTool
from hintloop.tools.result import ToolResult


class GlobTool(BaseTool):
    name = "Glob"
    read_only = True

    def action(self, params: Json) -> Action:
        return Action("read", self.state.resolve(params.get("path", ".")))

    def _execute_impl(self, params: Json) -> ToolResult:
        path = self.action(params).target
        found = self.workspace.request("search.glob", path=path, pattern=params["pattern"])
        matches = [self.state.display(path) for path in found["paths"]]
        return ToolResult(True, {"matches": matches}, text="\n".join(matches) or "No files match.")
