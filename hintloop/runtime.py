"""Where code runs: ours on one shared background loop, an embedder's anywhere but there."""

import asyncio
import contextvars
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


class LoopThread:
    """An event loop on a daemon thread, started on first use and again in a forked child."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._loops: dict[int, asyncio.AbstractEventLoop] = {}

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        # setdefault picks one winner with no lock, which a fork could copy while it is held.
        if (loop := self._loops.get(os.getpid())) is None:
            new = asyncio.new_event_loop()
            loop = self._loops.setdefault(os.getpid(), new)
            if loop is new:
                threading.Thread(target=_serve, args=(new,), name=self._name, daemon=True).start()
            else:
                new.close()
        return loop

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def stop(self) -> None:
        if loop := self._loops.pop(os.getpid(), None):
            loop.call_soon_threadsafe(loop.stop)


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):
        loop.run_forever()


shared = LoopThread("hintloop")


def start_thread(function: Callable[..., T], *args: Any) -> Future[T]:
    """Runs a function on a thread of its own. A pool would let one slow call hold up others."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(_contained(error))

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(work,), name="hintloop-call", daemon=True).start()
    return future


async def in_thread(function: Callable[..., T], *args: Any) -> T:
    """Awaits a blocking function. Cancelling leaves it behind."""
    return await asyncio.wrap_future(start_thread(function, *args))


def _contained(error: BaseException) -> Exception:
    # SystemExit would stop the loop that awaits it, and StopIteration cannot cross a future.
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    contained = RuntimeError(repr(error))
    contained.__cause__ = error
    return contained


class Caller:
    """Calls an embedder's functions, sync or async, from the shared loop.

    Coroutines go to the loop that reads the run, or with none to one that the agent owns.
    """

    def __init__(self, own: LoopThread, reader: asyncio.AbstractEventLoop | None = None) -> None:
        self._own = own
        self._reader = reader

    async def __call__(self, function: Callable[..., Any], *args: Any) -> Any:
        if inspect.iscoroutinefunction(function):
            return await self._on_their_loop(lambda: function(*args))
        result = await in_thread(function, *args)
        return await self._on_their_loop(lambda: result) if inspect.isawaitable(result) else result

    async def _on_their_loop(self, begin: Callable[[], Awaitable[T]]) -> T:
        async def work() -> T:
            try:
                return await begin()
            except SystemExit as error:
                raise _contained(error) from error

        future = asyncio.run_coroutine_threadsafe(work(), self._reader or self._own.loop)
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError as error:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            raise _contained(error) from error  # their own cancellation, not the run's


class CancelToken:
    """Tells blocking code, on any thread, that its result is no longer wanted."""

    def __init__(self) -> None:
        self.cancelled = False
        self.callbacks: set[Callable[[], object]] = set()

    def cancel(self) -> None:
        self.cancelled = True
        for callback in list(self.callbacks):
            callback()


# The token of the tool call that this thread or task serves. Workspace requests follow it.
current_token: contextvars.ContextVar[CancelToken | None] = contextvars.ContextVar(
    "current_token", default=None
)


async def in_cancellable_thread(work: Callable[[], T]) -> T:
    """Awaits our own blocking code. Cancelling fires its token, and waits briefly for its end."""
    token = CancelToken()

    def run() -> T:
        current_token.set(token)
        return work()

    future = asyncio.wrap_future(start_thread(run))
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        token.cancel()
        await asyncio.wait([future], timeout=1)
        future.cancel() or future.exception()  # nobody wants its outcome now
        raise
