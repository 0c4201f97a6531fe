"""Opens a project's conversations when they are asked for, and closes them when they are idle."""

import asyncio
import hashlib
import logging
import re
import time
from collections.abc import Coroutine
from typing import Any

from starlette.exceptions import HTTPException

from hintloop import CodingAgent, ConversationInfo, delete_conversation, list_conversations
from hintloop.messages import Json
from hintloop.runtime import in_thread
from hintloop.web.thread import Thread

logger = logging.getLogger(__name__)

# No capitals, since two ids must not share a file where the file system ignores case.
_PLAIN_ID = re.compile(r"[a-z0-9][a-z0-9_-]{0,99}")
_JUST_USED = 2.0  # seconds in which a request may still be about to start a run


def conversation_id(thread_id: str) -> str:
    """A client may call its thread anything."""
    if _PLAIN_ID.fullmatch(thread_id):
        return thread_id
    return hashlib.sha256(thread_id.encode()).hexdigest()[:32]


class AgentPool:
    def __init__(
        self,
        project: str,
        options: Json,
        max_iterations: int | None,
        idle_seconds: float,
        max_agents: int,
    ) -> None:
        self._project, self._options, self._max_iterations = project, options, max_iterations
        self._idle_seconds, self._max_agents = idle_seconds, max_agents
        self.open: dict[str, Thread] = {}
        self._changing: dict[str, asyncio.Task[None]] = {}  # being opened, closed or deleted
        self._opening = 0
        self._modes: dict[str, str] = {}  # so that closing one never widens its permissions
        self._sweeper: asyncio.Task[None] | None = None
        self._closed = False

    def saved(self) -> list[ConversationInfo]:
        """Blocks."""
        return list_conversations(self._project, store=self._options.get("store"))

    async def _key(self, thread_id: str) -> str:
        """A conversation that another program saved keeps its id, even one with capitals."""
        key = conversation_id(thread_id)
        if key == thread_id or key in self.open:
            return key
        return thread_id if await in_thread(self._exists, thread_id) else key

    async def get(self, thread_id: str, *, create: bool = False) -> Thread:
        key = await self._key(thread_id)
        while key not in self.open:
            if self._closed:
                raise HTTPException(503, "The server is shutting down.")
            if change := self._changing.get(key):
                await asyncio.wait([change])
            else:
                await asyncio.shield(self._change(key, self._open(key, create)))
        self.open[key].last_used = time.monotonic()
        return self.open[key]

    async def delete(self, thread_id: str) -> None:
        key = await self._key(thread_id)
        if (await self.get(key)).in_use:
            raise HTTPException(409, "A run is in progress. Stop it first.")
        await asyncio.shield(self._close(key, delete=True))

    async def aclose(self) -> None:
        self._closed = True
        if self._sweeper:
            self._sweeper.cancel()
        while self.open or self._changing:
            for key in list(self.open):
                self._close(key)
            await asyncio.wait(self._changing.values())

    def _change(self, key: str, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        def forget(task: asyncio.Task[None]) -> None:
            if self._changing.get(key) is task:
                del self._changing[key]

        task = self._changing[key] = asyncio.create_task(work)
        task.add_done_callback(forget)
        return task

    async def _open(self, key: str, create: bool) -> None:
        exists = await in_thread(self._exists, key)
        if not (exists or create):
            raise HTTPException(404, "This project has no such conversation.")
        self._make_room()
        naming = {"resume" if exists else "conversation_id": key}
        self._opening += 1
        try:
            thread = await in_thread(self._build, self._options | naming)
        finally:
            self._opening -= 1
        if mode := self._modes.pop(key, None):
            thread.set_mode(mode)
        self.open[key] = thread
        self._sweeper = self._sweeper or asyncio.create_task(self._sweep())

    def _exists(self, key: str) -> bool:
        return any(info.id == key for info in self.saved())

    def _build(self, options: Json) -> Thread:
        return Thread(CodingAgent(**options), self._max_iterations)

    def _make_room(self) -> None:
        if len(self.open) + self._opening < self._max_agents:
            return
        if not (spare := self._unused_for(_JUST_USED)):
            raise HTTPException(503, f"All {self._max_agents} agents are in use. Try again soon.")
        self._close(
            min(spare, key=lambda k: (self.open[k].status != "idle", self.open[k].last_used))
        )

    def _unused_for(self, seconds: float) -> list[str]:
        limit = time.monotonic() - seconds
        return [key for key, t in self.open.items() if not t.in_use and t.last_used <= limit]

    async def _sweep(self) -> None:
        """Started by the first request, since a mounted app gets no lifespan events."""
        while self.open:
            await asyncio.sleep(self._idle_seconds / 10)
            for key in self._unused_for(self._idle_seconds):
                self._close(key)
        self._sweeper = None

    def _close(self, key: str, *, delete: bool = False) -> asyncio.Task[None]:
        thread = self.open.pop(key)

        async def work() -> None:
            try:
                await thread.close()
            except Exception:
                logger.exception("Conversation %s did not close cleanly.", key)
            if not delete:
                self._modes[key] = thread.agent.system_state.permission_mode
            elif await in_thread(self._exists, key):
                await in_thread(lambda: delete_conversation(key, store=self._options.get("store")))

        return self._change(key, work())
