"""Questions about paths."""

from __future__ import annotations

import os

from .call import Call, Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def resolve(call: Call, paths: list[str]) -> dict[str, Any]:
    return {"paths": [os.path.realpath(path) for path in paths]}


def describe(call: Call) -> dict[str, Any]:
    """The machine that commands run on."""
    import platform

    from .shells import Shell

    try:
        shell = Shell().name
    except Refusal:
        shell = "no shell"
    return {"system": platform.system(), "python": platform.python_version(), "shell": shell}
