from hintloop.messages import Json
from hintloop.permissions.actions import Action
from hintloop.tools.base import BaseTool
from hintloop.tools.result import ToolResult


class ReadTool(BaseTool):
    name = "Read"
    read_only = True

    def action(self, params: Json) -> Action:
        return Action("read", self.state.resolve(params["file_path"]))

    def _execute_impl(self, params: Json) -> ToolResult:
        file = self.workspace.request("files.read", path=self.action(params).target)
        self.state.files_read[file["path"]] = file["version"]
        first = int(params.get("offset") or 1)
        lines = file["data"].splitlines()[first - 1 :][: int(params.get("limit", 2000))]
        content = "\n".join(
            f"{number}\t{line.decode('utf-8', 'replace')}"
            for number, line in enumerate(lines, first)
        )
        return ToolResult(True, {"content": content}, text=content)
