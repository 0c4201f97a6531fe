"""Records what each run changes in the project, so that it can be shown and taken back."""

from hintloop.checkpoints.checkpoints import Checkpoints, forget_runs
from hintloop.checkpoints.limits import Limits
from hintloop.checkpoints.report import UndoReport

__all__ = ["Checkpoints", "Limits", "UndoReport", "forget_runs"]
