"""Anthropic Messages."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from hintloop.config.model_ids import claude_version
from hintloop.errors import ProviderError
from hintloop.events import Delta, TextDelta, ThinkingDelta, ToolCallDelta, Usage
from hintloop.messages import Block, Json, Message, text_block
from hintloop.providers import failures
from hintloop.providers.calls import CallIds, call_block
from hintloop.providers.protocol import Reply, Request, Stop
from hintloop.providers.replies import WireReply, cited
from hintloop.providers.search import SearchRequest
from hintloop.providers.wires.base import CACHE_MARK, Wire, with_cache_mark
from hintloop.providers.wires.clients import Endpoint
from hintloop.providers.wires.history import to_text
from hintloop.providers.wires.schemas import object_schema

_STOPS: dict[str, Stop] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}
_BUDGETS = {"low": 1024, "medium": 4096, "high": 16_000}  # for models that take no effort


class AnthropicWire(Wire):
    endpoint = Endpoint("anthropic", "/v1/messages", "messages")
    extras: ClassVar = {
        "effort": "effort|output_config",
        "thinking": r"adaptive|thinking\.\w|budget_tokens|expected .thinking"
        r"|thinking.{0,20}(not supported|extra inputs)",
        "automatic_cache": "cache_control",
        "cache_mark": "cache_control",
        "eager": "eager_input_streaming",
    }

    def fields(self, request: Request) -> Json:
        fields: Json = {"max_tokens": self.max_tokens, **self._thinking()}
        if request.system:
            fields["system"] = request.system
        if request.conversation_id and self._caches_automatically:
            fields["cache_control"] = CACHE_MARK
        if isinstance(request, SearchRequest):
            tool = {"type": "web_search_20250305", "name": "web_search", "max_uses": 5}
            fields["tools"] = [tool | request.domains("blocked_domains")]
        elif request.tools:
            # Without it, a long Write is held back in silence. Proxies and clouds may refuse it.
            eager = not self.choice.redirected and "eager" not in self.refused
            fields["tools"] = [
                {
                    "name": tool["name"],
                    "description": tool["description"],
                    "input_schema": object_schema(tool["input_schema"]),
                    **({"eager_input_streaming": True} if eager else {}),
                }
                for tool in request.tools
            ]
        return fields

    @property
    def _caches_automatically(self) -> bool:
        # The clouds that an embedder's client reaches may know only marks on blocks.
        return self.choice.client is None and "automatic_cache" not in self.refused

    def arrange(self, request: Request, parts: list[bytes]) -> list[bytes]:
        marked = not self._caches_automatically and "cache_mark" not in self.refused
        if marked and request.conversation_id:
            parts[-1] = with_cache_mark(parts[-1])
        return parts

    def _thinking(self) -> Json:
        version, effort = claude_version(self.choice.model), self.effort
        thinking: Json | None = None
        fields: Json = {}
        if version and version < (4, 6):
            budget = min(_BUDGETS.get(effort or "", self.max_tokens), self.max_tokens * 3 // 4)
            if effort and budget >= _BUDGETS["low"]:
                thinking = {"type": "enabled", "budget_tokens": budget}
        else:
            fields = {"output_config": {"effort": effort}} if effort else {}
            # Claude 5 thinks anyway, and by default hides that and its prose between calls.
            if version and (effort or version >= (5, 0)):
                thinking = {"type": "adaptive", "display": "summarized"}
        usable = thinking and "thinking" not in self.refused
        return fields | {"thinking": thinking} if usable else fields

    def translate(self, group: Sequence[Message]) -> list[Json]:
        content: list[Json] = []
        for message in group:
            blocks = [wire for block in message["content"] if (wire := _block(block))]
            if message["role"] == "tool":
                result: Json = {"type": "tool_result", "tool_use_id": message["call_id"]}
                # An error may hold only text.
                if message.get("is_error") and all(block["type"] == "text" for block in blocks):
                    result["is_error"] = True
                blocks = [{**result, "content": blocks}]
            content += blocks
        role = "assistant" if group[0]["role"] == "assistant" else "user"
        return [{"role": role, "content": content}]

    def reader(self) -> "_Reader":
        return _Reader()


def _block(block: Block) -> Json | None:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    if block["type"] == "image":
        source = {"type": "base64", "media_type": block["media_type"], "data": block["data"]}
        return {"type": "image", "source": source}
    if block["type"] == "tool_call":
        return {
            "type": "tool_use",
            "id": block["id"],
            "name": block["name"],
            "input": block["input"],
        }
    return block.get("native")


class _Reader:
    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._texts: dict[int, list[str]] = {}
        self._usage: Json = {}
        self._ids = CallIds()
        self._stop = ""
        self._complete = False

    def feed(self, chunk: Json) -> Iterator[Delta]:
        match chunk["type"]:
            case "content_block_delta":
                yield from self._delta(chunk["index"], chunk["delta"])
            case "content_block_start":
                block = self._blocks[chunk["index"]] = chunk["content_block"]
                self._texts[chunk["index"]] = []
                if block["type"] == "tool_use":
                    block |= {
                        "id": self._ids.claim(block.get("id")),
                        "name": block.get("name") or "",
                    }
                yield from self._delta(chunk["index"], block)
            case "message_start":
                self._count(chunk["message"])
            case "message_delta":
                self._stop = chunk["delta"].get("stop_reason") or self._stop
                self._count(chunk)
            case "message_stop":
                self._complete = True

    def _delta(self, index: int, delta: Json) -> Iterator[Delta]:
        block = self._blocks[index]
        if delta["type"] == "signature_delta":
            block["signature"] = (block.get("signature") or "") + delta["signature"]
        elif text := delta.get("text") or delta.get("thinking") or delta.get("partial_json"):
            self._texts[index].append(text)
            if block["type"] == "text":
                yield TextDelta(text)
            elif block["type"] == "thinking":
                yield ThinkingDelta(text)
            elif block["type"] == "tool_use":
                yield ToolCallDelta(block["id"], block["name"], text)

    def _count(self, holder: Json) -> None:
        # Counts are running totals, and a later one may leave the input out.
        self._usage |= {name: n for name, n in (holder.get("usage") or {}).items() if n}

    def reply(self) -> Reply:
        if not self._complete:
            raise failures.ended_early()
        if self._stop == "schema_enforcement_failed":
            raise ProviderError("The reply did not fit a tool's schema.", "server", retryable=True)
        content: list[Block] = []
        sources: dict[str, str] = {}
        for index, block in self._blocks.items():
            text = "".join(self._texts[index])
            if block["type"] == "text":
                content.append(text_block(text))
            elif block["type"] == "tool_use":
                arguments = text or to_text(block.get("input"))
                content.append(call_block(block["id"], block["name"], arguments))
            elif block["type"] == "thinking":
                content.append(
                    {"type": "reasoning", "text": text, "native": block | {"thinking": text}}
                )
            elif block["type"] == "redacted_thinking":
                content.append({"type": "reasoning", "text": "", "native": block})
            elif block["type"] == "web_search_tool_result" and isinstance(block["content"], list):
                sources |= cited(block["content"])
        searches = self._usage.get("server_tool_use", {}).get("web_search_requests") or 0
        return WireReply(content, _STOPS.get(self._stop, "end"), self._total(), sources, searches)

    def _total(self) -> Usage | None:
        if not self._usage:
            return None
        read = self._usage.get("cache_read_input_tokens", 0)
        written = self._usage.get("cache_creation_input_tokens", 0)
        fresh = self._usage.get("input_tokens", 0)
        return Usage(fresh + read + written, read, written, self._usage.get("output_tokens", 0))
