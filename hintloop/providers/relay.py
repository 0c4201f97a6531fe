"""Reads an embedder's stream, sync or async, without running any of it on the shared loop."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Callable
from typing import Any

from hintloop.runtime import Caller

_END = object()


async def relay(
    begin: Callable[[], Any], caller: Caller, convert: Callable[[Any], Any]
) -> AsyncGenerator[Any, None]:
    """The items of `begin()`. One thread or task reads them all, so its context holds."""
    loop = asyncio.get_running_loop()
    queue: asyncio.Queue[Any] = asyncio.Queue()
    wanted = True

    def read() -> Any:
        source = begin()
        if inspect.isawaitable(source) or hasattr(source, "__aiter__"):
            return read_async(source)  # the caller awaits this on the embedder's loop
        try:
            for item in source:
                if not wanted:
                    break
                loop.call_soon_threadsafe(queue.put_nowait, convert(item))
        finally:
            if close := getattr(source, "close", None):
                close()
        return None

    async def read_async(source: Any) -> None:
        source = await source if inspect.isawaitable(source) else source
        try:
            async for item in source:
                loop.call_soon_threadsafe(queue.put_nowait, convert(item))
        finally:
            if close := getattr(source, "aclose", None) or getattr(source, "close", None):
                await close()

    def finish(task: asyncio.Task[Any]) -> None:
        if not task.cancelled():
            task.exception()  # or asyncio would log one that nobody is left to read
        queue.put_nowait(_END)

    reader = asyncio.create_task(caller(read))
    reader.add_done_callback(finish)
    try:
        while (item := await queue.get()) is not _END:
            yield item
        reader.result()
    finally:
        wanted = False
        reader.cancel()
