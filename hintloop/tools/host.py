"""What a running agent offers its tools."""

from collections.abc import Sequence
from typing import Protocol


class Host(Protocol):
    """Each method blocks, counts towards the run's budget and ends when the call is cancelled."""

    def progress(self, text: str) -> None: ...

    def ask(self, instructions: str, text: str) -> str:
        """One reply from the small model, outside the conversation."""
        ...

    def ask_user(self, question: str, choices: Sequence[str]) -> str | None:
        """None if the user gives no answer."""
        ...

    def search_web(self, query: str, allowed: Sequence[str], blocked: Sequence[str]) -> str | None:
        """The findings of the provider's own search, or None if it has none."""
        ...

    def delegate(
        self, prompt: str, instructions: str, tools: Sequence[str] | None, read_only: bool
    ) -> str:
        """The final reply of a sub-agent."""
        ...
