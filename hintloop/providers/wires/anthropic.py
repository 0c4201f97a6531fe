"""Anthropic Messages."""

from collections.abc import Sequence
from typing import ClassVar

from hintloop.config.model_ids import claude_version
from hintloop.messages import Block, Json, Message
from hintloop.providers.protocol import Request
from hintloop.providers.search import SearchRequest
from hintloop.providers.wires.anthropic_reader import AnthropicReader
from hintloop.providers.wires.base import CACHE_MARK, Wire, with_cache_mark
from hintloop.providers.wires.clients import Endpoint
from hintloop.providers.wires.history import dumps
from hintloop.providers.wires.schemas import object_schema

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
        if isinstance(request, SearchRequest) and request.paused:
            parts.append(dumps({"role": "assistant", "content": request.paused}))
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

    def reader(self) -> AnthropicReader:
        return AnthropicReader()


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
