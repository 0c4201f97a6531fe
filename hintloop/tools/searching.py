"""What Grep, Glob and LS share."""

from typing import Any

from hintloop.errors import ToolError, WorkspaceError
from hintloop.messages import Json
from hintloop.system_state import SystemState
from hintloop.text import printable
from hintloop.workspace import Workspace

SECONDS = 60.0
MOST_CHARACTERS = 30_000
UNFINISHED = "The search was stopped before its end, so there may be more. Narrow path."


def place(state: SystemState, params: Json) -> str:
    if "\0" in (path := params.get("path") or "."):
        raise ToolError("A path cannot hold a NUL character.")
    return state.resolve(path)


def scope(state: SystemState) -> Json:
    """Where ignore files start to count, and what must not be shown."""
    return {"project": state.root, "hidden": list(state.policy.hidden)}


def request(state: SystemState, workspace: Workspace, op: str, **body: Any) -> Json:
    try:
        return workspace.request(f"search.{op}", **body)
    except WorkspaceError as error:
        if error.code not in ("ENOENT", "ENOTDIR"):
            raise
        problem = f"{state.display(body['path'])} does not exist."
        where = f"The current directory is {state.current_directory}."
        raise ToolError(f"{problem} {where} Find the path with Glob.") from None


def on_one_line(name: str) -> str:
    """A file's name, which then cannot pass for another line of the result."""
    return printable(name.replace("\n", "\\n"))


def fitting(lines: list[str]) -> list[str]:
    """The first lines, up to the limit on a result's size."""
    room = MOST_CHARACTERS
    for count, line in enumerate(lines):
        if (room := room - len(line) - 1) < 0:
            return lines[:count]
    return lines
