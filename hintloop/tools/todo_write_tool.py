from hintloop.messages import Json
from hintloop.permissions.actions import Action
from hintloop.tools.base import BaseTool
from hintloop.tools.result import ToolResult


class TodoWriteTool(BaseTool):
    name = "TodoWrite"

    def action(self, params: Json) -> Action:
        return Action("internal")

    def _execute_impl(self, params: Json) -> ToolResult:
        self.state.todos = [
            {
                "id": str(todo.get("id", number)),
                "content": todo["content"],
                "status": todo["status"],
            }
            for number, todo in enumerate(params["todos"], 1)
        ]
        text = f"Saved: {len(self.state.open_todos)} of {len(self.state.todos)} open."
        return ToolResult(True, {"todos": self.state.todos}, text=text)
