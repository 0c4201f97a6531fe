"""Git commands that the sandbox would leave half done, so that repeating them could not help."""

import os
from collections.abc import Sequence

from hintloop.permissions.commands import wrappers
from hintloop.permissions.commands.options import split
from hintloop.permissions.commands.parts import Part
from hintloop.workspace.patterns import within
from hintloop.workspace.sandbox.repository import checkout_of

_WHOLE_CHECKOUT = ("merge", "rebase", "pull", "cherry-pick", "revert")


def beyond_sandbox(parts: Sequence[Part], folders: Sequence[str]) -> str | None:
    """Why this line must run outside the sandbox, if it must."""
    commands = [(part, wrappers.plain_form(part.argv)) for part in parts if part.argv]
    gits = [(part, argv[1:]) for part, argv in commands if argv[0] == "git" and argv[1:]]
    steps = {args[1] for _, args in gits if args[0] == "worktree" and args[1:]}
    # Their records are held in place, and one in the real /tmp would be pruned as missing.
    if "prune" in steps or ("remove" in steps and "add" not in steps):
        return "The sandbox cannot remove a git worktree."
    for part, args in gits:
        if not _moves_checkout(part, args):
            continue
        for folder in filter(None, part.directories):
            top = checkout_of(folder) if within(folder, folders) else None
            if top and not within(top, folders):
                return f"Git may change files anywhere in {top}, which undo does not cover."
    return None


def _moves_checkout(part: Part, args: Sequence[str]) -> bool:
    name, given = args[0], split(args[1:], "-b -B -c -C --orphan --create")
    if name in ("checkout", "switch") and "--" not in args:
        # A new branch at HEAD has no operand, and a second operand is a file.
        places = part.locate(given.operands) if len(given.operands) == 1 else []
        return bool(places) and not any(path and os.path.lexists(path) for path in places)
    return given.has("--hard") if name == "reset" else name in _WHOLE_CHECKOUT
