from hintloop.errors import ToolError
from hintloop.messages import Json
from hintloop.tools.files.editing import Draft, EditingTool, require_change
from hintloop.tools.files.encoding import checked_text
from hintloop.tools.files.notebooks import Notebook, rewritten
from hintloop.workspace.diffs import Diff


class NotebookEditTool(EditingTool):
    name = "NotebookEdit"
    path_field = "notebook_path"

    def change(self, draft: Draft, params: Json) -> None:
        if draft.before is None:
            raise ToolError(f"{draft.name} does not exist. Check the path, or use Write.")
        notebook, mode = Notebook(draft.text, draft.name), params.get("edit_mode", "replace")
        for field in _NEEDED[mode]:
            if field not in params:
                raise ToolError(f"To {mode} a cell, give {field}.")
        source, kind = checked_text(params.get("new_source", "")), params.get("cell_type")
        if mode == "insert":
            index = notebook.index(params["cell_id"]) + 1 if params.get("cell_id") else 0
            cell = notebook.new_cell(kind or "code", source)
            draft.text = notebook.inserted(index, cell)
        elif mode == "delete":
            cell = notebook.cells[index := notebook.index(params["cell_id"])]
            draft.text = notebook.deleted(index)
        else:
            cell = notebook.cells[index := notebook.index(params["cell_id"])]
            draft.text = notebook.replaced(index, rewritten(cell, kind, source))
        require_change(draft)
        draft.data |= {"cell_id": cell.get("id", f"cell-{index}"), "edit_mode": mode}
        if mode != "replace" and "id" not in cell:
            draft.notes.append("These ids are positions, so those of later cells have moved.")

    def summary(self, draft: Draft, diff: Diff) -> str:
        return f"{_DONE[draft.data['edit_mode']]} cell {draft.data['cell_id']} in {draft.name}."


_NEEDED = {"replace": ("cell_id", "new_source"), "insert": ("new_source",), "delete": ("cell_id",)}
_DONE = {"replace": "Replaced", "insert": "Inserted", "delete": "Deleted"}
