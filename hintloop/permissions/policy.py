"""Decides whether a call runs, asks or is refused."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from hintloop.permissions.actions import Action, Verdict

if TYPE_CHECKING:
    from hintloop.system_state import SystemState

_ALLOW = Verdict("allow")


class Policy:
    def __init__(self) -> None:
        # What Read is denied, as gitignore patterns that start at the file system's root.
        self.hidden: tuple[str, ...] = ()
        self._allowed: set[str] = set()

    def remember(self, rules: Sequence[str]) -> None:
        self._allowed.update(rules)

    def rule_for(self, tool: str, action: Action) -> Literal["allow", "deny"] | None:
        """What the user's rules alone say, whatever the mode."""
        return "allow" if tool in self._allowed else None

    def judge(self, tool: str, action: Action, read_only: bool, state: "SystemState") -> Verdict:
        """Blocks, since links are resolved in the workspace."""
        mode = state.permission_mode
        if action.kind == "plan":
            return Verdict("ask", "Agreeing ends plan mode.") if mode == "plan" else _ALLOW
        if mode == "bypass" or action.kind == "internal":
            return _ALLOW
        if mode == "plan" and not read_only:
            return Verdict("deny", "Plan mode changes nothing. Present a plan with ExitPlanMode.")
        if action.kind in ("read", "edit"):
            if not Path(*state.workspace.real_paths(action.target)).is_relative_to(state.root):
                return Verdict("ask", "The path is outside the project.")
            if action.kind == "read" or mode == "auto":
                return _ALLOW
        if action.kind == "embedded" and mode != "ask":
            return _ALLOW
        return Verdict("ask")
