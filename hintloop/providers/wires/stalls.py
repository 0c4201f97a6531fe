"""Ends a silent stream. Keep-alive comments would put off a socket's timeout for ever."""

import asyncio
import math
from typing import Any, Self


class StallTimer:
    """An `asyncio.timeout` that costs next to nothing to restart at every chunk."""

    def __init__(self, shortest: float) -> None:
        self._loop, self._shortest = asyncio.get_running_loop(), shortest
        self._timeout = asyncio.timeout(None)
        self.restart(shortest)

    def restart(self, seconds: float) -> None:
        self._deadline = self._loop.time() + seconds

    def pause(self) -> None:
        self._deadline = math.inf

    def _check(self) -> None:
        if (now := self._loop.time()) >= self._deadline:
            self._timeout.reschedule(now)
        else:
            self._next = self._loop.call_at(min(self._deadline, now + self._shortest), self._check)

    async def __aenter__(self) -> Self:
        await self._timeout.__aenter__()
        self._next = self._loop.call_at(self._deadline, self._check)
        return self

    async def __aexit__(self, *exception: Any) -> None:
        self._next.cancel()
        await self._timeout.__aexit__(*exception)
