"""What the wires share: build a body, send it, and read the stream that comes back."""

import json
import re
from abc import abstractmethod
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import lru_cache
from typing import ClassVar, Protocol

from hintloop.config.choice import Choice
from hintloop.errors import HintloopError, ProviderError
from hintloop.events import Delta, Emit, Event, Notice, ToolCallDelta
from hintloop.messages import ImageBlock, Json, Message
from hintloop.providers import failures
from hintloop.providers.options import Options
from hintloop.providers.protocol import Reply, Request
from hintloop.providers.source import Source
from hintloop.providers.wires.clients import Endpoint, OwnClient, ReadyClient
from hintloop.providers.wires.history import EncodedHistory, dumps
from hintloop.providers.wires.stalls import StallTimer
from hintloop.runtime import Caller
from hintloop.text import one_line

CACHE_MARK = {"type": "ephemeral"}
_CONVERSATIONS = 16  # whose encoding is kept: an agent's own and its sub-agents'
_MAX_CHUNKS = 1_000_000  # more than any model has tokens in a reply
_STALL_SECONDS = 300
_IN_CALL_STALL_SECONDS = 900  # some hosts hold back an argument, even a whole file, until it ends
_OWN_SERVER_STALL_SECONDS = 1800  # on a CPU, a long prompt takes many silent minutes
# Readers take a chunk's shape on trust, and these are how a wrong one shows.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


class Reader(Protocol):
    """Builds one reply from the chunks of a stream."""

    def feed(self, chunk: Json) -> Iterator[Delta]: ...

    def reply(self) -> Reply: ...


class Wire(Source):
    endpoint: ClassVar[Endpoint]
    history_field: ClassVar[str] = "messages"
    # What a request can do without, and how a server that refuses it says so.
    extras: ClassVar[dict[str, str]]

    def __init__(self, choice: Choice, options: Options) -> None:
        self.choice, self.service, self.options = choice, choice.service, options
        self.refused: set[str] = set()
        self._top_effort = self.service.top_effort
        self._client = (OwnClient if choice.client is None else ReadyClient)(choice, self.endpoint)
        self._history = lru_cache(_CONVERSATIONS)(lambda _: EncodedHistory(self.translate))
        self._head: tuple[object, bytes] = (None, b"")  # the latest, and what it was made from

    @abstractmethod
    def translate(self, group: Sequence[Message]) -> list[Json]: ...

    @abstractmethod
    def fields(self, request: Request) -> Json:
        """All of the body but the history."""

    @abstractmethod
    def reader(self) -> Reader: ...

    def arrange(self, request: Request, parts: list[bytes]) -> list[bytes]:
        """Adds to the encoded history what belongs to this request alone."""
        return parts

    @property
    def effort(self) -> str | None:
        return None if "effort" in self.refused else self.options.effort_up_to(self._top_effort)

    @property
    def max_tokens(self) -> int:
        usual = 16_384 if re.search(r"gpt-[34]", self.choice.model) else self.service.max_tokens
        return self.options.max_tokens or usual

    def cache_key(self, request: Request) -> Json:
        wanted = self.service.cache_key and request.conversation_id
        usable = wanted and "cache_key" not in self.refused
        return {"prompt_cache_key": request.conversation_id[-64:]} if usable else {}

    def body(self, request: Request) -> bytes:
        key = request.conversation_id
        history = self._history(key) if key else EncodedHistory(self.translate)
        parts = self.arrange(request, history.encode(request.messages))
        # Joined in one step, since each step would copy the whole history.
        parts[0] = self._before_history(request) + parts[0]
        parts[-1] += b"]}"
        return b",".join(parts)

    def _before_history(self, request: Request) -> bytes:
        rest = replace(request, tools=tuple(request.tools), messages=())
        sources = (rest, frozenset(self.refused), self.effort)
        if sources != self._head[0]:
            fields = {"model": self.choice.model, "stream": True, **self.fields(request)}
            self._head = sources, dumps(fields | {self.history_field: []}).removesuffix(b"]}")
        return self._head[1]

    async def complete(self, request: Request, emit: Emit, caller: Caller) -> Reply:
        began = False

        def forward(delta: Event) -> Awaitable[None]:
            nonlocal began
            began = True
            return emit(delta)

        await self._client.connect()
        while True:
            body, effort = self.body(request), self.effort
            try:
                return await self._exchange(request, body, forward, caller)
            except ProviderError as error:
                if began or not self._drop_refused_extra(error, request, body):
                    raise
            if self.effort != effort:
                instead = self.effort or "its own default"
                notice = f"{self.choice.model} refused the effort {effort}, and uses {instead}."
                await emit(Notice(notice))

    def _drop_refused_extra(self, error: ProviderError, request: Request, sent: bytes) -> bool:
        """Leaves out, from now on, an extra that the error names. True if that changes the body."""
        if error.kind not in ("invalid_request", "context"):
            return False
        for name, sign in self.extras.items():
            if self.body(request) != sent:
                break
            if not re.search(sign, str(error), re.IGNORECASE):
                continue
            if name == "effort" and self.effort in ("xhigh", "max"):
                self._top_effort = "high"
            else:
                self.refused.add(name)
        return self.body(request) != sent

    async def _exchange(self, request: Request, body: bytes, emit: Emit, caller: Caller) -> Reply:
        header, reader = self.service.session_header, self.reader()
        headers = {header: request.conversation_id} if header and request.conversation_id else {}
        patience, count = self._patience(None), 0
        try:
            async with (
                StallTimer(patience) as timer,
                aclosing(self._client.chunks(body, headers, caller)) as chunks,
            ):
                async for chunk in chunks:
                    timer.pause()  # the consumer may take as long as it likes
                    if (count := count + 1) > _MAX_CHUNKS:
                        raise ProviderError(f"The reply went on for over {_MAX_CHUNKS:,} chunks.")
                    for delta in reader.feed(chunk):
                        patience = self._patience(delta)
                        await emit(delta)
                    timer.restart(patience)
            return reader.reply()
        except HintloopError:
            raise
        except TimeoutError:
            message = f"{self.service.name} sent nothing for {patience:g} seconds."
            raise ProviderError(message, "connection", retryable=True) from None
        except Exception as error:
            raise self._explain(error, request) from None

    def _patience(self, last: Delta | None) -> float:
        """How long the stream may be silent after that delta."""
        usual = _IN_CALL_STALL_SECONDS if isinstance(last, ToolCallDelta) else _STALL_SECONDS
        return self.options.stall_timeout or (
            usual if self.service.hosted else _OWN_SERVER_STALL_SECONDS
        )

    def _explain(self, error: Exception, request: Request) -> ProviderError:
        import httpx2

        if hasattr(error, "body") or isinstance(error, httpx2.HTTPError | OSError):
            images = any(b["type"] == "image" for m in request.messages for b in m["content"])
            return failures.from_exception(error, self.choice, images)
        if isinstance(error, _MALFORMED):
            message = f"{self.service.name} sent a malformed stream: {one_line(repr(error), 200)}"
            return ProviderError(message, "server", retryable=True)
        return ProviderError(f"The {self.service.name} client failed: {error!r}")

    def warm_up(self) -> None:
        self._client.warm_up()

    async def aclose(self) -> None:
        self._history.cache_clear()
        await self._client.aclose()


def with_cache_mark(part: bytes) -> bytes:
    """An encoded message whose content is a list, marked as the end of what to cache."""
    message = json.loads(part)
    message["content"][-1]["cache_control"] = CACHE_MARK
    return dumps(message)


def data_url(image: ImageBlock) -> str:
    return f"data:{image['media_type']};base64,{image['data']}"
