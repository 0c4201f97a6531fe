"""One client's stream of AG-UI events."""

import asyncio
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from hintloop.messages import Json

MAX_BACKLOG = 256 * 1024  # characters that may wait for one client
HEARTBEAT = 15.0  # seconds; proxies drop a silent connection


@dataclass(frozen=True)
class TextChunk:
    """More of a message's text. A client may join in the middle, so each frames it itself."""

    id: str
    role: str
    text: str


Update = Json | TextChunk


def encode(event: Json) -> str:
    # The protocol's own encoder fails on the stray bytes that a file name can have.
    return f"data: {json.dumps(event, separators=(',', ':'))}\n\n"


class ClientStream:
    """Never holds a run up. One that falls behind gets a snapshot in place of its backlog."""

    def __init__(self, snapshot: Callable[[], list[Json]]) -> None:
        self._snapshot = snapshot
        self._backlog: list[str] = []
        self._size = 0
        self._behind = True
        self._open: TextChunk | None = None  # as of the backlog's end
        self._open_at_client: TextChunk | None = None
        self._ending: Json | None = None
        self._news = asyncio.Event()
        self._news.set()
        self.ended = False

    def add(self, update: Update) -> None:
        if self._behind:
            return
        for line in map(encode, self._framed(update)):
            self._backlog.append(line)
            self._size += len(line)
        if self._size > MAX_BACKLOG:
            self.restart()
        self._news.set()

    def restart(self) -> None:
        self._backlog, self._size, self._behind = [], 0, True
        self._open = self._open_at_client
        self._news.set()

    def end(self, ending: Json) -> None:
        self._ending = ending
        self._news.set()

    async def take(self) -> str:
        """All that the client has yet to get, or a comment if nothing comes for a while."""
        with suppress(TimeoutError):
            async with asyncio.timeout(HEARTBEAT):
                await self._news.wait()
        self._news.clear()
        events = self._snapshot() if self._behind else []
        if self._ending:
            events.append(self._ending)
            self.ended = True
        lines = self._backlog + [encode(e) for event in events for e in self._framed(event)]
        self._backlog, self._size, self._behind = [], 0, False
        self._open_at_client = self._open
        return "".join(lines) or ": waiting\n\n"

    def _framed(self, update: Update) -> Iterator[Json]:
        if not isinstance(update, TextChunk) and update["type"] == "STATE_DELTA":
            yield update
            return
        if self._open and not (isinstance(update, TextChunk) and update.id == self._open.id):
            yield from _closing(self._open)
            self._open = None
        if not isinstance(update, TextChunk):
            yield update
            return
        if not self._open:
            yield from _opening(update)
            self._open = update
        yield {"type": f"{_family(update)}_CONTENT", "messageId": update.id, "delta": update.text}


def _family(chunk: TextChunk) -> str:
    return "REASONING_MESSAGE" if chunk.role == "reasoning" else "TEXT_MESSAGE"


def _opening(chunk: TextChunk) -> Iterator[Json]:
    if chunk.role == "reasoning":
        yield {"type": "REASONING_START", "messageId": chunk.id}
    yield {"type": f"{_family(chunk)}_START", "messageId": chunk.id, "role": chunk.role}


def _closing(chunk: TextChunk) -> Iterator[Json]:
    yield {"type": f"{_family(chunk)}_END", "messageId": chunk.id}
    if chunk.role == "reasoning":
        yield {"type": "REASONING_END", "messageId": chunk.id}
