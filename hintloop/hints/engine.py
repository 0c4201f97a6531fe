"""Builds each hint from the state, and remembers what the model has been told."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

from hintloop.messages import Json
from hintloop.runtime import Caller, in_thread
from hintloop.text import defuse_tags, one_line

if TYPE_CHECKING:
    from hintloop.system_state import SystemState

HintSource = Callable[["SystemState"], str | None]

_SAME_TOOL = 3


@dataclass(frozen=True)
class Hint:
    text: str
    warnings: list[str]
    stuck: str | None = None  # why the run must end instead of making the request


class HintEngine:
    def __init__(self, sources: Iterable[HintSource] = ()) -> None:
        self._sources = tuple(sources)
        self.verified: bool | None = None
        self._introduced, self._last_tool, self._streak = False, "", 0

    def observe(
        self, state: "SystemState", tool: str, params: Json, result: Json, changed: Sequence[str]
    ) -> None:
        self._streak = self._streak + 1 if tool == self._last_tool else 1
        self._last_tool = tool

    def draft(self, state: "SystemState") -> Hint:
        lines, warnings = [f"cwd: {state.current_directory}"], []
        if not self._introduced:
            machine = state.workspace.request("paths.describe")
            tools = f"{state.shell.name}, Python {machine['python']}"
            lines.append(f"{machine['system']}, {tools}, {date.today()}")
        counts = ", ".join(f"{tool} {count}" for tool, count in state.tool_calls.items())
        lines.append(f"calls: {counts or 'none'}")
        lines += [f"todo ({t['status']}): {one_line(t['content'], 120)}" for t in state.open_todos]
        if self._streak >= _SAME_TOOL:
            lines.append(f"{self._last_tool} was called {self._streak} times in a row.")
            warnings.append("same_tool")
        lines += [line for source in self._sources if (line := source(state))]
        body = defuse_tags(state.secrets.hide("\n".join(lines)))
        return Hint(f"<system_hint>\n{body}\n</system_hint>", warnings)

    async def prepare(self, state: "SystemState", caller: Caller) -> Hint:
        """The hint for the next request. It counts as told only after `commit`."""
        return await in_thread(self.draft, state)

    def commit(self, hint: Hint) -> None:
        self._introduced = True

    def start_run(self) -> None:
        self._streak = 0

    def forget(self) -> None:
        """Earlier hints have left the history, so the next gives the whole state."""
        self._introduced = False

    def child(self) -> "HintEngine":
        return HintEngine(self._sources)

    def snapshot(self) -> Json:
        return {"introduced": self._introduced, "tool": self._last_tool, "streak": self._streak}

    def restore(self, saved: Json) -> None:
        self._introduced = saved.get("introduced", False)
        self._last_tool = saved.get("tool", "")
        self._streak = saved.get("streak", 0)
