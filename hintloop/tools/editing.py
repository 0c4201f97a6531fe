"""What the tools that change a file share."""

from abc import abstractmethod
from difflib import unified_diff

from hintloop.errors import ToolError, WorkspaceError
from hintloop.messages import Json
from hintloop.permissions.actions import Action
from hintloop.tools.base import BaseTool
from hintloop.tools.result import ToolResult


class EditingTool(BaseTool):
    @abstractmethod
    def change(self, before: str | None, params: Json) -> str:
        """The file's new text. `before` is None if there is no file yet."""

    def action(self, params: Json) -> Action:
        return Action("edit", self.state.resolve(params["file_path"]))

    def preview(self, params: Json) -> str:
        return self._plan(params)[2]

    def _plan(self, params: Json) -> tuple[str, str | None, str]:
        path, before, version = self.action(params).target, None, None
        try:
            file = self.workspace.request("files.read", path=path)
        except WorkspaceError as error:
            if error.code != "ENOENT":
                raise
        else:
            before, version = file["data"].decode("utf-8", "surrogateescape"), file["version"]
            if self.state.files_read.get(file["path"]) != version:
                raise ToolError(f"Read {params['file_path']} first: you have not seen it as it is.")
        after = self.change(before, params)
        if mask := self.state.secrets.added_mask(before or "", after):
            raise ToolError(f"{mask} stands for a secret. Edit around it, and leave it in place.")
        name = self.state.display(path)
        lines = unified_diff(
            (before or "").splitlines(), after.splitlines(), name, name, lineterm=""
        )
        return after, version, "\n".join(lines)

    def _execute_impl(self, params: Json) -> ToolResult:
        after, version, diff = self._plan(params)
        path, data = self.action(params).target, after.encode("utf-8", "surrogateescape")
        file = self.workspace.request("files.write", path=path, data=data, version=version)
        self.state.files_read[file["path"]] = file["version"]
        self.state.files_changed.add(file["path"])
        return ToolResult(True, {"diff": diff}, text=f"Saved {self.state.display(path)}.")
