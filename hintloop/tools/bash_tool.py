from hintloop.messages import Json
from hintloop.permissions.actions import Action
from hintloop.text import shorten
from hintloop.tools.base import BaseTool
from hintloop.tools.result import ToolResult


class BashTool(BaseTool):
    name = "Bash"

    def action(self, params: Json) -> Action:
        return Action("command", params["command"], params.get("unsandboxed", False))

    def _execute_impl(self, params: Json) -> ToolResult:
        timeout = params.get("timeout", 120_000) / 1000
        ran = self.state.shell.run(self.workspace, params["command"], timeout)
        output, code = shorten(ran["output"], 30_000), ran["exit_code"]
        if ran["timed_out"]:
            return ToolResult(False, {"output": output}, f"Timed out after {timeout:g} s.", output)
        text = f"{output}\n[exit code {code}]" if code else output
        return ToolResult(True, {"output": output, "exit_code": code}, text=text)
