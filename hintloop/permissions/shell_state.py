"""What earlier commands left in the shell, which can change what a later one does."""

import glob
import os
import re
import shlex
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hintloop.system_state import SystemState

_HARMLESS = re.compile(
    r"LANG|LC_[A-Z]+|TZ|TERM|COLUMNS|LINES|CI|DEBUG|PORT|(NO|FORCE)_COLOR|NODE_ENV"
    r"|RUST_(BACKTRACE|LOG)|PYTHON(UNBUFFERED|DONTWRITEBYTECODE|HASHSEED)"
    r"|(?!.*(proxy|config))[a-z][a-z0-9_]*"
)
# These make even a read-only program load code, or change what a path or a word means.
_POTENT = re.compile(
    r"LD_(PRELOAD|AUDIT|LIBRARY_PATH)|DYLD_.*|GCONV_PATH|BASH.*|ENV|SHELLOPTS|PS4|IFS|CDPATH"
    r"|GLOBIGNORE|HOME|XDG_CONFIG_HOME|GIT_(?!AUTHOR|COMMITTER).*|RIPGREP_CONFIG_PATH|NODE_OPTIONS"
)


def is_harmless(variable: str) -> bool:
    return bool(_HARMLESS.fullmatch(variable))


def _defined(state: "SystemState") -> set[str]:
    return set(getattr(state.shell, "defined", ()))


def changes(state: "SystemState", *, harmless_too: bool = False) -> list[str]:
    """One line for each changed variable, function and alias, to show in an approval."""
    lines = [
        f"unset {name}" if value is None else f"{name}={shlex.quote(value)}"
        for name, value in sorted(state.shell.variables.items())
        if harmless_too or not is_harmless(name)
    ]
    return lines + [f"{name} is a function or alias" for name in sorted(_defined(state))]


def is_altered(program: str, state: "SystemState") -> bool:
    """Whether this name may no longer mean the system's own program, run in the usual way."""
    variables = state.shell.variables
    if program in _defined(state) or any(map(_POTENT.fullmatch, variables)):
        return True
    usual = os.environ.get("PATH", "").split(os.pathsep)
    added = [f for f in (variables.get("PATH") or "").split(os.pathsep) if f not in usual]
    return bool(variables.get("PATH")) and any(
        not os.path.isabs(folder) or state.workspace.expand(folder, glob.escape(program), 1)
        for folder in added
    )
