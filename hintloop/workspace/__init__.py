"""How tools reach files and processes: through a small worker process."""

from hintloop.workspace.client import Workspace

__all__ = ["Workspace"]
