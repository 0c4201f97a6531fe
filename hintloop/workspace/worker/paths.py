"""Questions about paths."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .call import Call


def resolve(call: Call, paths: list[str]) -> dict[str, Any]:
    return {"paths": [os.path.realpath(path) for path in paths]}


def describe(call: Call) -> dict[str, Any]:
    """The machine that commands run on."""
    import platform

    return {"system": platform.system(), "python": platform.python_version(), "shell": "bash"}
