"""Turns the pieces of one attempt into events, and into a reply that cannot poison a history."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from hintloop.errors import ProviderError
from hintloop.events import ToolCallDelta, Usage
from hintloop.messages import Block, Json, calls_of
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


def cited(pages: Iterable[Json]) -> dict[str, str]:
    return {page["url"]: page.get("title") or "" for page in pages if page.get("url")}


def openai_usage(usage: Json, input_name: str, output_name: str) -> Usage | None:
    """Chat Completions and Responses differ only in the names of the two counts."""
    if (tokens_in := usage.get(input_name)) is None:
        return None
    details = usage.get(f"{input_name}_details") or {}
    read = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0
    # xAI and Gemini count reasoning in the total only.
    tokens_out = max(usage.get(output_name) or 0, (usage.get("total_tokens") or 0) - tokens_in)
    written = details.get("cache_write_tokens") or 0
    return Usage(tokens_in, read, written, tokens_out, _billed(usage))


def _billed(usage: Json) -> float | None:
    if ticks := usage.get("cost_in_usd_ticks"):  # xAI
        return float(ticks) / 1e10
    if not isinstance(cost := usage.get("cost"), int | float):  # OpenRouter
        return None
    if usage.get("is_byok"):  # then that is only its fee, and the model's maker bills the rest
        cost += (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    return float(cost)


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
