from hintloop.messages import Json
from hintloop.permissions.actions import Action
from hintloop.tools.base import BaseTool
from hintloop.tools.result import ToolResult


class GrepTool(BaseTool):
    name = "Grep"
    read_only = True

    def action(self, params: Json) -> Action:
        return Action("read", self.state.resolve(params.get("path", ".")))

    def _execute_impl(self, params: Json) -> ToolResult:
        found = self.workspace.request(
            "search.grep",
            path=self.action(params).target,
            pattern=params["pattern"],
            ignore_case=params.get("-i", False),
        )
        form = "{}:{}:{}" if params.get("output_mode") == "content" else "{}"
        lines = (form.format(self.state.display(path), *rest) for path, *rest in found["lines"])
        output = "\n".join(dict.fromkeys(lines))
        return ToolResult(True, {"output": output}, text=output or "No matches.")
