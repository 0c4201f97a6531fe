"""A provider as the loop uses it: one request gives one reply that is safe to keep."""

import re
from collections.abc import Container
from contextlib import aclosing
from dataclasses import replace

from hintloop.config.choice import Choice
from hintloop.events import Emit, ToolCallDelta
from hintloop.messages import Block, calls_of
from hintloop.providers import failures
from hintloop.providers.anthropic_wire import AnthropicWire
from hintloop.providers.calls import new_call_id
from hintloop.providers.chat_wire import ChatWire
from hintloop.providers.protocol import Reply, Request
from hintloop.providers.wire import Wire
from hintloop.runtime import Caller
from hintloop.text import to_json

_WIRES: dict[str, type[Wire]] = {"anthropic": AnthropicWire, "chat": ChatWire}
_PORTABLE_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
_CUT_OFF = (
    "The output limit cut this call off, so it did not run. "
    "Send it again in smaller parts, such as a short Write followed by Edits."
)


class Model:
    def __init__(self, choice: Choice) -> None:
        self._provider = _WIRES[choice.service.wire](choice)
        self.provider_name = choice.service.name
        self.name = choice.model
        self.context_window: int | None = None

    @property
    def id(self) -> str:
        """Reasoning can be sent back only while this stays the same."""
        return f"{self.provider_name}:{self.name}"

    async def complete(
        self, request: Request, emit: Emit, caller: Caller, used_ids: Container[str] = ()
    ) -> Reply:
        """Emits the deltas of one reply and returns it, with call ids that are not yet used."""
        renamed: dict[str, str] = {}

        def usable(call_id: str) -> str:
            if call_id not in renamed:
                fine = _PORTABLE_ID.fullmatch(call_id) and call_id not in used_ids
                renamed[call_id] = call_id if fine else new_call_id()
            return renamed[call_id]

        async with aclosing(self._provider.stream(request)) as pieces:
            async for piece in pieces:
                if isinstance(piece, Reply):
                    reply = _tidy(piece)
                    for call in calls_of(reply.content):
                        call["id"] = usable(call["id"])
                    return reply
                if isinstance(piece, ToolCallDelta):
                    piece = replace(piece, call_id=usable(piece.call_id))
                await emit(piece)
        raise failures.ended_early()

    async def aclose(self) -> None:
        await self._provider.aclose()


def _tidy(reply: Reply) -> Reply:
    content: list[Block] = to_json(reply.content)
    content = [block for block in content if block["type"] != "text" or block["text"].strip()]
    # Cut arguments can still parse: they may be empty, or mended by the server.
    if reply.stop == "length" and content and content[-1]["type"] == "tool_call":
        content[-1]["fault"] = _CUT_OFF
    return replace(reply, content=content)
