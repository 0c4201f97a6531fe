"""Chat Completions, as OpenAI and the servers compatible with it speak it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from hintloop.events import TextDelta, ThinkingDelta, ToolCallDelta, Usage
from hintloop.messages import Block, Json, Message, calls_of, text_block, text_of
from hintloop.providers import failures
from hintloop.providers.calls import call_block, new_call_id
from hintloop.providers.history import dumps
from hintloop.providers.protocol import Piece, Reply, Request, Stop
from hintloop.providers.wire import Wire

_MAX_TOKENS = 16_384
_STOPS: dict[str, Stop] = {"length": "length", "content_filter": "refusal"}


class ChatWire(Wire):
    sdk = "openai"
    client_class = "AsyncOpenAI"
    path = "/chat/completions"

    def body(self, request: Request) -> bytes:
        fields: Json = {
            "model": self.model,
            self.choice.service.limit_field: self.options.max_tokens or _MAX_TOKENS,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if request.tools:
            fields["tools"] = [
                {
                    "type": "function",
                    "function": {
                        "name": tool["name"],
                        "description": tool["description"],
                        "parameters": tool["input_schema"],
                    },
                }
                for tool in request.tools
            ]
        system = {"role": "system", "content": request.system}
        return self.history.body(fields, "messages", request.messages, first=system)

    def translate(self, group: Sequence[Message]) -> list[Json]:
        if group[0]["role"] == "assistant":
            return [_assistant(group[0]["content"])]
        wire: list[Json] = []
        said: list[Block] = []  # tool messages take no images, so those go with the user's text
        for message in group:
            text = text_of(message["content"])
            if message["role"] == "tool":
                wire.append({"role": "tool", "tool_call_id": message["call_id"], "content": text})
                said += [block for block in message["content"] if block["type"] == "image"]
            elif message["role"] == "hint" and wire and not said:
                # Some servers refuse a user message after a tool's, or drop reasoning before it.
                wire[-1]["content"] += f"\n\n{text}"
            else:
                said += message["content"]
        return [*wire, {"role": "user", "content": _user_content(said)}] if said else wire

    def reader(self) -> "_Reader":
        return _Reader()


def _user_content(blocks: list[Block]) -> str | list[Json]:
    images = [
        {"type": "image_url", "image_url": {"url": f"data:{b['media_type']};base64,{b['data']}"}}
        for b in blocks
        if b["type"] == "image"
    ]
    return [*images, {"type": "text", "text": text_of(blocks)}] if images else text_of(blocks)


def _assistant(content: list[Block]) -> Json:
    message: Json = {"role": "assistant", "content": text_of(content) or None}
    if calls := calls_of(content):
        message["tool_calls"] = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": dumps(call["input"]).decode()},
            }
            for call in calls
        ]
    for block in content:
        if block["type"] == "reasoning":
            message |= block.get("native", {})
    return message


@dataclass
class _Call:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class _Reader:
    def __init__(self) -> None:
        self._text: list[str] = []
        self._thinking: list[str] = []
        self._details: list[Json] = []
        self._calls: dict[int, _Call] = {}
        self._usage: Usage | None = None
        self._finish = ""

    def feed(self, chunk: Json) -> Iterator[Piece]:
        if usage := chunk.get("usage"):
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
            self._usage = Usage(usage["prompt_tokens"], cached, 0, usage["completion_tokens"])
        for choice in chunk.get("choices") or []:
            self._finish = choice.get("finish_reason") or self._finish
            delta = choice.get("delta") or {}
            if thinking := delta.get("reasoning_content") or delta.get("reasoning"):
                self._thinking.append(thinking)
                yield ThinkingDelta(thinking)
            for detail in delta.get("reasoning_details") or []:
                self._add_detail(detail)
            if text := delta.get("content"):
                self._text.append(text)
                yield TextDelta(text)
            for part in delta.get("tool_calls") or []:
                yield from self._add_call(part)

    def _add_detail(self, detail: Json) -> None:
        # OpenRouter splits one signed block into fragments, and wants it back whole.
        last = self._details[-1] if self._details else {}
        same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if same and detail["type"] == "reasoning.text":
            text = last.get("text", "") + (detail.get("text") or "")
            last |= {key: value for key, value in detail.items() if value} | {"text": text}
        else:
            self._details.append(detail)

    def _add_call(self, part: Json) -> Iterator[Piece]:
        function = part.get("function") or {}
        call = self._calls.setdefault(part.get("index", 0), _Call(part.get("id") or new_call_id()))
        call.name = call.name or function.get("name") or ""
        if arguments := function.get("arguments"):
            call.arguments.append(arguments)
            yield ToolCallDelta(call.id, call.name, arguments)

    def reply(self) -> Reply:
        if not self._finish:
            raise failures.ended_early()
        content: list[Block] = []
        if self._thinking or self._details:
            native = {"reasoning_details": self._details} if self._details else {}
            content.append({"type": "reasoning", "text": "".join(self._thinking), "native": native})
        content.append(text_block("".join(self._text)))
        content += [call_block(c.id, c.name, "".join(c.arguments)) for c in self._calls.values()]
        return Reply(content, _STOPS.get(self._finish, "end"), self._usage)
