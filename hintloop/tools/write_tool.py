from hintloop.messages import Json
from hintloop.tools.editing import EditingTool


class WriteTool(EditingTool):
    name = "Write"

    def change(self, before: str | None, params: Json) -> str:
        return str(params["content"])
