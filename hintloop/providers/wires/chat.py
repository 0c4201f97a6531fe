"""Chat Completions, as OpenAI and the servers compatible with it speak it."""

import re
from collections.abc import Sequence
from typing import ClassVar

from hintloop.messages import Block, CallBlock, Json, Message, ToolSchema, calls_of, text_of
from hintloop.providers.protocol import Request
from hintloop.providers.search import SearchRequest
from hintloop.providers.wires.base import Wire, data_url, with_cache_mark
from hintloop.providers.wires.chat_reader import ChatReader
from hintloop.providers.wires.clients import Endpoint
from hintloop.providers.wires.history import dumps, to_text
from hintloop.providers.wires.schemas import object_schema, plain_schema

_MISTRAL = re.compile(r"(mi|mini|magi|dev|code)stral|mixtral", re.IGNORECASE)
_BETWEEN_TURNS = "[I have the results.]"
# Gemini's own placeholder, for a call that it did not make.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class ChatWire(Wire):
    endpoint = Endpoint("openai", "/chat/completions", "chat.completions")
    extras: ClassVar = {
        "effort": "effort|does not support thinking",
        "usage": "stream_options|include_usage",
        "cache_key": "prompt_cache_key",
        "limit": r"max_(completion_)?tokens.{0,40}(too large|must be|not supported|range|exceed)"
        # A small window, much of which the limit would set aside.
        r"|context length is \d{4,5} tokens.*\b\d{5} (in the (completion|output)|output tokens)",
    }

    @property
    def _marks_cache(self) -> bool:
        """Claude caches only what is marked, and a mark needs content that is a list of parts."""
        return self.service.name == "openrouter" and "claude" in self.choice.model

    def fields(self, request: Request) -> Json:
        fields = self.cache_key(request)
        if self.options.max_tokens or "limit" not in self.refused:
            fields[self.service.limit_field] = self.max_tokens
        if "usage" not in self.refused:
            fields["stream_options"] = {"include_usage": True}
        if self.effort and self.service.name == "openrouter":
            fields["reasoning"] = {"effort": self.effort}
        elif self.effort:
            fields["reasoning_effort"] = self.effort
        if isinstance(request, SearchRequest):
            domains = request.domains("excluded_domains")
            fields["tools"] = [{"type": "openrouter:web_search", "parameters": domains}]
        elif request.tools:
            fields["tools"] = [self._tool(tool) for tool in request.tools]
        return fields

    def _tool(self, tool: ToolSchema) -> Json:
        schema = object_schema(tool["input_schema"])
        function = {
            "name": tool["name"],
            "description": tool["description"],
            "parameters": plain_schema(schema) if self.service.plain_schemas else schema,
        }
        return {"type": "function", "function": function}

    def arrange(self, request: Request, parts: list[bytes]) -> list[bytes]:
        if request.system:
            parts.insert(0, dumps({"role": "system", "content": self._content(request.system)}))
        if self._marks_cache and request.conversation_id:
            parts[0], parts[-1] = with_cache_mark(parts[0]), with_cache_mark(parts[-1])
        return parts

    def translate(self, group: Sequence[Message]) -> list[Json]:
        if group[0]["role"] == "assistant":
            return [self._assistant(group[0]["content"])]
        results: dict[str, str] = {}
        said: list[Block] = []  # tool messages take no images, so those go with the user's text
        for message in group:
            text = text_of(message["content"])
            if message["role"] == "tool":
                results[message["call_id"]] = text or "[See the image.]"
                said += [block for block in message["content"] if block["type"] == "image"]
            elif message["role"] == "hint" and results and not said:
                # Some servers refuse a user message after a tool's, or drop reasoning before it.
                results[next(reversed(results))] += f"\n\n{text}"
            else:
                said += message["content"]
        wire = [
            {"role": "tool", "tool_call_id": call_id, "content": self._content(text)}
            for call_id, text in results.items()
        ]
        if said and wire and (self.service.alternates or _MISTRAL.search(self.choice.model)):
            wire.append({"role": "assistant", "content": _BETWEEN_TURNS})
        if said:
            wire.append({"role": "user", "content": self._content(text_of(said), said)})
        return wire

    def _content(self, text: str, blocks: Sequence[Block] = ()) -> str | list[Json]:
        parts: list[Json] = [
            {"type": "image_url", "image_url": {"url": data_url(block)}}
            for block in blocks
            if block["type"] == "image"
        ]
        if not parts and not self._marks_cache:
            return text
        return [*parts, {"type": "text", "text": text}] if text else parts

    def _assistant(self, content: list[Block]) -> Json:
        message: Json = {"role": "assistant", "content": text_of(content) or None}
        if calls := calls_of(content):
            message["tool_calls"] = [_call(call) for call in calls]
            if self.service.needs_signature:  # of parallel calls, only the first is signed
                message["tool_calls"][0].setdefault("extra_content", _UNSIGNED)
        if self.service.needs_reasoning:
            message["reasoning_content"] = ""
        for block in content:
            if block["type"] == "reasoning":
                _echo(message, block["text"], block.get("native", {}))
        return message

    def reader(self) -> ChatReader:
        return ChatReader()


def _call(call: CallBlock) -> Json:
    function = {"name": call["name"], "arguments": to_text(call["input"])}
    return {"id": call["id"], "type": "function", "function": function, **call.get("native", {})}


def _echo(message: Json, thinking: str, native: Json) -> None:
    """Puts reasoning back where it came from."""
    if "reasoning_details" in native:
        message["reasoning_details"] = native["reasoning_details"]
    elif native.get("field") == "content":  # Mistral
        said = [{"type": "text", "text": message["content"]}] if message["content"] else []
        thought = {"type": "thinking", "thinking": [{"type": "text", "text": thinking}]}
        message["content"] = [thought, *said]
    elif "field" in native:
        message[native["field"]] = thinking
