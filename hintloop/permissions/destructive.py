"""Commands that plainly destroy what undo has no copy of: ignored files and git's own data."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import PurePath

from hintloop.permissions.options import split
from hintloop.permissions.read_only import GIT_VALUED
from hintloop.workspace.patterns import within

REPOSITORY = "It destroys the repository's data, which undo cannot restore."
_HISTORY = "It discards git history, which undo cannot restore."


def removed_paths(argv: Sequence[str]) -> list[str]:
    """The arguments that a command removes, or moves away."""
    operands = split(argv[1:]).operands
    if argv[0] in ("rm", "shred", "unlink", "truncate"):
        return operands
    if argv[0] == "mv":
        return operands[:-1]
    if argv[0] == "find" and {"-delete", "rm"} & set(argv):
        filters = {arg for arg in argv if arg.startswith("-")} - {"-delete", "-type", "-mindepth"}
        named = [
            arg
            for before, arg in pairwise(argv)
            if ".git" in PurePath(arg).parts and before != "-path"
        ]
        return named if filters - {"-exec", "-r", "-rf", "-f"} else list(argv[1:2])
    return []


def overwritten_paths(argv: Sequence[str], *, into_folder: bool = False) -> list[str]:
    """Where a copy or a move lands. With `into_folder`, also where it would in a folder."""
    given = split(argv[1:])
    if argv[0] == "tee":
        return [] if given.has("-a --append") else given.operands
    careful = given.has("-n -i -b -t --no-clobber --backup --target-directory")
    if argv[0] not in ("cp", "mv") or careful or not given.operands:
        return []
    *sources, target = given.operands
    return [target, *(f"{target}/{PurePath(path).name}" for path in sources if into_folder)]


def root_if_empty(argv: Sequence[str]) -> list[str]:
    """The variables that would turn `rm -r $NAME/*` on the whole disk if they were empty."""
    found = (re.fullmatch(r'"?\$\{?([A-Za-z_]\w*)\}?"?/"?\*', arg) for arg in argv[1:])
    return [match[1] for match in found if match and argv[0] == "rm"]


def loss_by_removing(path: str, folders: Sequence[str]) -> str | None:
    if any(within(folder, [path]) for folder in folders):
        return "It removes the whole project, with files that undo cannot restore."
    if ".git" in PurePath(path).parts and not path.endswith(".lock") and within(path, folders):
        return REPOSITORY
    return None


def loss_by_git(argv: Sequence[str]) -> str | None:
    if argv[0] != "git" or not (words := split(argv[1:], GIT_VALUED, stop=True).operands):
        return None
    name, given = words[0], split(words[1:], "-e --exclude")
    if given.has("--dry-run") or (name in ("clean", "push", "prune") and given.has("-n")):
        return None
    if name == "clean" and given.has("-x -X"):
        return "It deletes ignored files, which undo cannot restore."
    if name == "clean" and len(given.values("-f --force")) > 1:
        return "It deletes nested repositories, which undo cannot restore."
    if name == "push" and (
        given.has("-f -d --force-with-lease --delete --mirror --prune")
        or any(operand.startswith(("+", ":")) for operand in given.operands)
    ):
        return "It overwrites or deletes history on the remote, which undo cannot restore."
    first = "".join(given.operands[:1])
    discards = {
        "stash": first in ("drop", "clear"),
        "reflog": first in ("expire", "delete", "drop"),
        "branch": given.has("-D") or (given.has("-d --delete") and given.has("-f --force")),
        "update-ref": given.has("-d"),
        "gc": given.has("--prune"),
        "worktree": first == "remove" and given.has("-f --force"),
        **dict.fromkeys(("prune", "filter-branch", "filter-repo"), True),
    }
    return _HISTORY if discards.get(name) else None
