"""What the server needs to know of each wire format."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from hintloop.messages import Json
from hintloop.testing.script import Reply


class Rejected(Exception):
    """A real provider would answer 400."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise Rejected(message)


@dataclass(frozen=True)
class Turn:
    reply: Reply  # every call has an id
    model: str
    signature: str
    tokens: tuple[int, int] | None  # in and out


class Dialect(Protocol):
    def check(self, body: Json) -> None: ...

    def history(self, body: Json) -> list[Any]:
        """The system prompt, the tools, and then each message."""
        ...

    def signed(self, message: Any) -> Iterator[tuple[str, str]]:
        """The thinking in one item of the history, with its signature."""
        ...

    def stream(self, turn: Turn) -> Iterator[bytes]: ...

    def error(self, status: int, message: str) -> Json: ...


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]


def pieces(text: str) -> list[str]:
    size = max(12, len(text) // 200)
    return [text[start : start + size] for start in range(0, len(text), size)]
