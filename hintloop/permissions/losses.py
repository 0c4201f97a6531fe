"""What a command line would destroy, in the project as it is now, that undo could not restore."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from hintloop.checkpoints.limits import Limits
from hintloop.permissions import destructive, wrappers
from hintloop.permissions.parts import Part

if TYPE_CHECKING:
    from hintloop.system_state import SystemState


def loss_by(parts: Sequence[Part], state: "SystemState", folders: Sequence[str]) -> str | None:
    """A sentence for the user about the first loss."""
    return (
        _first(destructive.loss_by_git(argv) for _, argv in _commands(parts))
        or loss_by_removal(parts, state, folders)
        or _loss_by_empty_variable(parts, state)
        or _loss_of_files(parts, state, folders)
    )


def loss_by_removal(
    parts: Sequence[Part], state: "SystemState", folders: Sequence[str]
) -> str | None:
    removed = _removed(_commands(parts), state)
    return _first(destructive.loss_by_removing(path, folders) for path in removed)


def _loss_by_empty_variable(parts: Sequence[Part], state: "SystemState") -> str | None:
    names = [name for _, argv in _commands(parts) for name in destructive.root_if_empty(argv)]
    if not names:
        return None
    shell = state.shell
    known = {"PWD", *state.workspace.launch.env, *shell.variables}
    known.update(key.partition(" ")[2] for key in shell.definitions)
    for part in parts:  # `read`, `export` and their like name a variable as an argument
        known.update(part.assigned, (word.partition("=")[0] for word in part.argv))
    unset = next((name for name in names if name not in known), None)
    return unset and f"${unset} is not set, so it would remove everything that it can reach."


def _loss_of_files(
    parts: Sequence[Part], state: "SystemState", folders: Sequence[str]
) -> str | None:
    removed = _removed(((p, argv) for p, argv in _commands(parts) if argv[0] != "mv"), state)
    written = [path for part in parts for path in part.locate(part.emptied)]
    for part, argv in _commands(parts):
        written += part.locate(destructive.overwritten_paths(argv, into_folder=True))
    if not (removed or any(written)):
        return None
    path = state.workspace.request(
        "precious.find",
        removed=removed,
        overwritten=[path for path in written if path and "\0" not in path],
        roots=folders,
        since=state.policy.started,
        largest=Limits.file_bytes,
    )["path"]
    return f"It destroys {state.display(path)}, of which undo has no copy." if path else None


def _commands(parts: Sequence[Part]) -> Iterator[tuple[Part, list[str]]]:
    return ((part, wrappers.plain_form(part.argv)) for part in parts if part.argv)


def _removed(commands: Iterable[tuple[Part, list[str]]], state: "SystemState") -> list[str]:
    """Real paths, but for the last name, since removing a link leaves its target."""
    found = (path for p, argv in commands for path in p.locate(destructive.removed_paths(argv)))
    places = [os.path.split(path) for path in found if path and "\0" not in path]
    folders = state.workspace.real_paths(*(folder for folder, _ in places)) if places else []
    pairs = zip(folders, places, strict=True)
    return [os.path.normpath(os.path.join(folder, name)) for folder, (_, name) in pairs]


def _first(losses: Iterable[str | None]) -> str | None:
    return next(filter(None, losses), None)
