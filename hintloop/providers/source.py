"""Where a model's replies come from: one of our wires, or an embedder's `Provider`."""

from abc import ABC, abstractmethod
from contextlib import aclosing
from dataclasses import replace

from hintloop.errors import HintloopError, ProviderError
from hintloop.events import Emit
from hintloop.providers import failures
from hintloop.providers.protocol import Piece, Provider, Reply, Request
from hintloop.providers.relay import relay
from hintloop.runtime import Caller


class Source(ABC):
    context_window: int | None = None  # where the source knows better than any list

    @abstractmethod
    async def complete(self, request: Request, emit: Emit, caller: Caller) -> Reply:
        """One attempt, whose deltas are emitted as they come."""

    def warm_up(self) -> None:  # noqa: B027
        """Does the slow, blocking preparation that needs no request."""

    async def aclose(self) -> None:  # noqa: B027
        """Releases what hintloop opened. An embedder closes what it handed in."""


class EmbedderSource(Source):
    def __init__(self, provider: Provider) -> None:
        self._provider = provider

    async def complete(self, request: Request, emit: Emit, caller: Caller) -> Reply:
        name = type(self._provider).__name__
        request = replace(request, messages=list(request.messages))  # ours goes on growing
        pieces = relay(lambda: self._provider.stream(request), caller, _piece)
        try:
            async with aclosing(pieces):
                async for piece in pieces:
                    if isinstance(piece, Reply):
                        return piece
                    await emit(piece)
        except HintloopError:
            raise
        except Exception as error:
            retryable = isinstance(error, ConnectionError | TimeoutError)
            kind = "connection" if retryable else "provider"
            raise ProviderError(f"{name} failed: {error!r}", kind, retryable=retryable) from error
        raise failures.ended_early()


def _piece(item: object) -> Piece:
    if not isinstance(item, Piece):
        raise TypeError(f"stream() must yield deltas and then a Reply, not {item!r}")
    return item
