from hintloop.errors import ToolError
from hintloop.messages import Json
from hintloop.tools.editing import EditingTool


class EditTool(EditingTool):
    name = "Edit"

    def change(self, before: str | None, params: Json) -> str:
        path, old, new = params["file_path"], params["old_string"], params["new_string"]
        if before is None:
            raise ToolError(f"{path} does not exist. Create it with Write.")
        if "\r\n" in before:
            old, new = (text.replace("\r\n", "\n").replace("\n", "\r\n") for text in (old, new))
        if not old or not (count := before.count(old)):
            raise ToolError(f"old_string is not in {path}. Copy it from a fresh Read.")
        if count > 1 and not params.get("replace_all"):
            raise ToolError(f"old_string matches {count} places. Lengthen it, or set replace_all.")
        return before.replace(old, new)
