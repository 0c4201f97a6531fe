"""Turns the pieces of one attempt into events, and into a reply that cannot poison a history."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from typing import Any

from hintloop.errors import ProviderError
from hintloop.events import ToolCallDelta
from hintloop.messages import Block, calls_of
from hintloop.providers.calls import CallIds, mend_name
from hintloop.providers.protocol import Reply
from hintloop.text import one_line, to_json

_CUT_OFF = (
    "The output limit cut this call off, so it did not run. "
    "Send it again in smaller parts, such as a short Write followed by Edits."
)


@dataclass(frozen=True)
class WireReply(Reply):
    """With what a provider's own web search found."""

    sources: dict[str, str] = field(default_factory=dict)  # titles by URL
    searches: int = 0


class Tidier:
    def __init__(self, used_ids: Container[str]) -> None:
        self._ids = CallIds(used_ids)
        self._streamed: dict[str, str] = {}  # our id for each of the provider's

    def delta(self, delta: ToolCallDelta) -> ToolCallDelta:
        if delta.call_id not in self._streamed:
            self._streamed[delta.call_id] = self._ids.claim(delta.call_id)
        ours = self._streamed[delta.call_id]
        return delta if ours == delta.call_id else replace(delta, call_id=ours)

    def reply(self, reply: Reply) -> Reply:
        content = [block for block in map(_checked, to_json(reply.content)) if not _blank(block)]
        # Cut arguments can still parse: they may be empty, or mended by the server.
        if reply.stop == "length" and content and content[-1]["type"] == "tool_call":
            content[-1]["fault"] = _CUT_OFF
        for call in calls_of(content):
            call["id"] = self._streamed.pop(call["id"], "") or self._ids.claim(call["id"])
            mend_name(call)
        return replace(reply, content=content)


def _blank(block: Block) -> bool:
    # An empty Responses message stays, since the reasoning before it is refused without it.
    return block["type"] == "text" and not block["text"].strip() and "native" not in block


def _checked(block: Any) -> Block:
    match block:
        case {"type": "text" | "reasoning", "text": str()}:
            checked: Block = block
        case {"type": "tool_call", "name": str(), "input": dict()}:
            checked = block | {"id": str(block.get("id") or "")}
        case _:
            shown = one_line(repr(block), 200)
            raise ProviderError(f"A reply holds text, reasoning and tool_call blocks, not {shown}")
    return checked
