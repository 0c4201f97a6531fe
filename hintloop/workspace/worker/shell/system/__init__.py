"""How each system starts a shell, and ends all that the shell has started."""

from __future__ import annotations

import sys

if sys.platform == "win32":
    from .windows import ENVIRONMENT, ProcessTree, end_all, prepare
else:
    from .posix import ENVIRONMENT, ProcessTree, end_all, prepare

__all__ = ["ENVIRONMENT", "ProcessTree", "end_all", "prepare"]
