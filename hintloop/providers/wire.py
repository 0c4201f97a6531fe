"""What the wires share: an official SDK client that posts a body and streams JSON back."""

import asyncio
from abc import abstractmethod
from collections.abc import AsyncGenerator, Iterator, Sequence
from importlib import import_module
from typing import Any, ClassVar, Protocol

from hintloop.config.choice import Choice
from hintloop.errors import ProviderError
from hintloop.messages import Json, Message
from hintloop.providers import failures
from hintloop.providers.history import EncodedHistory
from hintloop.providers.options import Options
from hintloop.providers.protocol import Piece, Reply, Request
from hintloop.providers.source import Source
from hintloop.runtime import Caller, in_thread


class Reader(Protocol):
    """Builds one reply from the chunks of a stream."""

    def feed(self, chunk: Json) -> Iterator[Piece]: ...

    def reply(self) -> Reply: ...


class Wire(Source):
    sdk: ClassVar[str]
    client_class: ClassVar[str]
    path: ClassVar[str]

    def __init__(self, choice: Choice, options: Options) -> None:
        self.options = options
        self.choice = choice
        self.model = choice.model
        self.history = EncodedHistory(self.translate)
        # A client's connections belong to one loop, and a forked child has another.
        self._clients: dict[asyncio.AbstractEventLoop, Any] = {}

    @abstractmethod
    def translate(self, group: Sequence[Message]) -> list[Json]: ...

    @abstractmethod
    def body(self, request: Request) -> bytes: ...

    @abstractmethod
    def reader(self) -> Reader: ...

    def warm_up(self) -> None:
        import_module(self.sdk)

    def _new_client(self) -> Any:
        return getattr(import_module(self.sdk), self.client_class)(
            api_key=self.choice.api_key or "none", base_url=self.choice.base_url, max_retries=0
        )

    async def stream(self, request: Request, caller: Caller) -> AsyncGenerator[Piece, None]:
        loop = asyncio.get_running_loop()
        if loop not in self._clients:
            self._clients[loop] = await in_thread(self._new_client)  # the import takes a second
        sdk, reader, body = import_module(self.sdk), self.reader(), self.body(request)
        import httpx2

        try:
            chunks = await self._clients[loop].post(
                self.path,
                content=body,
                cast_to=object,
                stream=True,
                stream_cls=sdk.AsyncStream[object],
            )
            async with chunks:
                async for chunk in chunks:
                    for piece in reader.feed(chunk):
                        yield piece
        except (sdk.APIError, httpx2.HTTPError) as error:
            raise failures.from_exception(error, self.choice) from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            message = f"{self.choice.service.name} sent a malformed stream: {error!r}"
            raise ProviderError(message, "server", retryable=True) from error
        yield reader.reply()

    async def aclose(self) -> None:
        if client := self._clients.pop(asyncio.get_running_loop(), None):
            await client.close()
