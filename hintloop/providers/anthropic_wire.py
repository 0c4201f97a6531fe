"""Anthropic Messages."""

from collections.abc import Iterator, Sequence

from hintloop.events import TextDelta, ThinkingDelta, ToolCallDelta, Usage
from hintloop.messages import Block, Json, Message, text_block
from hintloop.providers import failures
from hintloop.providers.calls import call_block
from hintloop.providers.history import dumps
from hintloop.providers.protocol import Piece, Reply, Request, Stop
from hintloop.providers.wire import Wire

_MAX_TOKENS = 32_000
_STOPS: dict[str, Stop] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}


class AnthropicWire(Wire):
    sdk = "anthropic"
    client_class = "AsyncAnthropic"
    path = "/v1/messages"

    def body(self, request: Request) -> bytes:
        fields: Json = {
            "model": self.model,
            "max_tokens": self.options.max_tokens or _MAX_TOKENS,
            "stream": True,
            "cache_control": {"type": "ephemeral"},
            "system": request.system,
        }
        if request.tools:
            fields["tools"] = request.tools
        return self.history.body(fields, "messages", request.messages)

    def translate(self, group: Sequence[Message]) -> list[Json]:
        content: list[Json] = []
        for message in group:
            blocks = [wire for block in message["content"] if (wire := _block(block))]
            if message["role"] == "tool":
                result = {"type": "tool_result", "tool_use_id": message["call_id"]}
                flag = {"is_error": True} if message.get("is_error") else {}
                blocks = [{**result, "content": blocks, **flag}]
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
        self._stop = ""
        self._complete = False

    def feed(self, chunk: Json) -> Iterator[Piece]:
        match chunk["type"]:
            case "content_block_delta":
                yield from self._delta(chunk["index"], chunk["delta"])
            case "content_block_start":
                block = self._blocks[chunk["index"]] = chunk["content_block"]
                self._texts[chunk["index"]] = []
                yield from self._delta(chunk["index"], block)
            case "message_start":
                self._count(chunk["message"])
            case "message_delta":
                self._stop = chunk["delta"].get("stop_reason") or self._stop
                self._count(chunk)
            case "message_stop":
                self._complete = True

    def _delta(self, index: int, delta: Json) -> Iterator[Piece]:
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
        content: list[Block] = []
        for index, block in self._blocks.items():
            text = "".join(self._texts[index])
            if block["type"] == "text":
                content.append(text_block(text))
            elif block["type"] == "tool_use":
                arguments = text or dumps(block.get("input") or {}).decode()
                content.append(call_block(block["id"], block["name"], arguments))
            elif block["type"] == "thinking":
                content.append(
                    {"type": "reasoning", "text": text, "native": block | {"thinking": text}}
                )
            elif block["type"] == "redacted_thinking":
                content.append({"type": "reasoning", "text": "", "native": block})
        return Reply(content, _STOPS.get(self._stop, "end"), self._total())

    def _total(self) -> Usage | None:
        if not self._usage:
            return None
        read = self._usage.get("cache_read_input_tokens", 0)
        written = self._usage.get("cache_creation_input_tokens", 0)
        fresh = self._usage.get("input_tokens", 0)
        return Usage(fresh + read + written, read, written, self._usage.get("output_tokens", 0))
