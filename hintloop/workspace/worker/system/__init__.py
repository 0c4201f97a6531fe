"""All that differs between systems: which shell runs, and how its processes are ended."""

from __future__ import annotations

import sys

if sys.platform == "win32":
    from .windows import BASH_NAME, ENVIRONMENT, ProcessTree, end_all, find_shell, prepare
else:
    from .posix import BASH_NAME, ENVIRONMENT, ProcessTree, end_all, find_shell, prepare

__all__ = ["BASH_NAME", "ENVIRONMENT", "ProcessTree", "end_all", "find_shell", "prepare"]
