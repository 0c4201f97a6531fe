"""OpenAI Responses, used without state: nothing is stored, and each request has it all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from hintloop.events import Delta, TextDelta, ThinkingDelta, ToolCallDelta
from hintloop.messages import Block, Json, Message, ReasoningBlock, text_of
from hintloop.providers import failures
from hintloop.providers.calls import CallIds, call_block
from hintloop.providers.protocol import Reply, Request, Stop
from hintloop.providers.replies import WireReply, cited, openai_usage
from hintloop.providers.search import SearchRequest
from hintloop.providers.wires.base import Wire, data_url
from hintloop.providers.wires.clients import Endpoint
from hintloop.providers.wires.history import to_text
from hintloop.providers.wires.schemas import object_schema

_ITEM_OF_DELTA = {
    "response.output_text.delta": "message",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "function_call",
}


class ResponsesWire(Wire):
    endpoint = Endpoint("openai", "/responses", "responses")
    history_field = "input"
    extras: ClassVar = {
        "effort": "effort",
        "summary": r"reasoning.summar|parameter: 'reasoning'",  # needs a verified organisation
        "encrypted": "encrypted.content",
        "cache_key": "prompt_cache_key",
    }

    def fields(self, request: Request) -> Json:
        fields = {"store": False, "max_output_tokens": self.max_tokens, **self.cache_key(request)}
        if request.system:
            fields["instructions"] = request.system
        if "encrypted" not in self.refused:
            fields["include"] = ["reasoning.encrypted_content"]
        reasoning = {} if "summary" in self.refused else {"summary": "auto"}
        if reasoning := reasoning | ({"effort": self.effort} if self.effort else {}):
            fields["reasoning"] = reasoning
        if isinstance(request, SearchRequest):
            filters = request.domains("excluded_domains" if self.service.name == "xai" else None)
            fields["tools"] = [{"type": "web_search", **({"filters": filters} if filters else {})}]
        elif request.tools:
            fields["tools"] = [
                {
                    "type": "function",
                    "name": tool["name"],
                    "description": tool["description"],
                    "parameters": object_schema(tool["input_schema"]),
                    "strict": False,  # on by default, and then every field is required
                }
                for tool in request.tools
            ]
        return fields

    def translate(self, group: Sequence[Message]) -> list[Json]:
        if group[0]["role"] == "assistant":
            return list(_output_items(group[0]["content"]))
        items: list[Json] = []
        said: list[Json] = []
        for message in group:
            parts = list(_input_parts(message["content"]))
            if message["role"] == "tool":
                plain = all(part["type"] == "input_text" for part in parts)
                output = text_of(message["content"]) if plain else parts
                items.append(
                    {
                        "type": "function_call_output",
                        "call_id": message["call_id"],
                        "output": output,
                    }
                )
            else:
                said += parts
        if items and len(said) == 1 and group[-1]["role"] == "hint":
            # A user message would start a new turn, and the reasoning before it would be dropped.
            last = items[-1]["output"]
            items[-1]["output"] += f"\n\n{said[0]['text']}" if isinstance(last, str) else said
            return items
        return [*items, {"type": "message", "role": "user", "content": said}] if said else items

    def reader(self) -> "_Reader":
        return _Reader(self.max_tokens)


def _input_parts(content: Sequence[Block]) -> Iterator[Json]:
    for block in content:
        if block["type"] == "text":
            yield {"type": "input_text", "text": block["text"]}
        elif block["type"] == "image":
            yield {"type": "input_image", "image_url": data_url(block), "detail": "auto"}


def _output_items(content: Sequence[Block]) -> Iterator[Json]:
    # An item with an id is refused without the reasoning that came before it.
    whole = all("native" in block for block in content if block["type"] == "reasoning")
    for block in content:
        if block["type"] == "image":
            continue
        native = {k: v for k, v in block.get("native", {}).items() if whole or k != "id"}
        if block["type"] == "text":
            part = {"type": "output_text", "text": block["text"], "annotations": []}
            yield {"type": "message", "role": "assistant", "content": [part], **native}
        elif block["type"] == "tool_call":
            call = {"call_id": block["id"], "name": block["name"]}
            yield {"type": "function_call", **call, "arguments": to_text(block["input"]), **native}
        elif whole:
            yield native


@dataclass
class _Item:
    index: int | None
    data: Json
    call_id: str
    streamed: list[str] = field(default_factory=list)
    done: bool = False

    @property
    def parts(self) -> list[Json]:
        return self.data.get("summary") or self.data.get("content") or []

    @property
    def text(self) -> str:
        """The finished item is the authority, where there is one."""
        if self.data["type"] == "function_call":
            final = self.data.get("arguments")
        else:
            joint = "\n\n" if self.data["type"] == "reasoning" else ""
            final = joint.join(part.get("text") or part.get("refusal") or "" for part in self.parts)
        return final if self.done and final else "".join(self.streamed)

    @property
    def refuses(self) -> bool:
        return any(part.get("type") == "refusal" for part in self.parts)

    def delta(self, text: str) -> Iterator[Delta]:
        self.streamed.append(text)
        if self.data["type"] == "message":
            yield TextDelta(text)
        elif self.data["type"] == "reasoning":
            yield ThinkingDelta(text)
        elif self.data["type"] == "function_call":
            yield ToolCallDelta(self.call_id, self.data.get("name") or "", text)

    def blocks(self) -> Iterator[Block]:
        data = self.data
        kept = {name: data[name] for name in ("id", "phase") if data.get(name)}
        native = kept | {"status": "completed"}
        if data["type"] == "message":
            yield {"type": "text", "text": self.text, "native": native}
        elif data["type"] == "function_call":
            yield {**call_block(self.call_id, data.get("name") or "", self.text), "native": native}
        elif data["type"] == "reasoning":
            block: ReasoningBlock = {"type": "reasoning", "text": self.text}
            # With nothing stored, an item that is only an id cannot be sent back.
            if self.done and (data.get("encrypted_content") or data.get("content")):
                block["native"] = {name: value for name, value in data.items() if value is not None}
            yield block


class _Reader:
    def __init__(self, max_tokens: int) -> None:
        self._max_tokens = max_tokens
        self._items: list[_Item] = []
        self._ids = CallIds()
        self._response: Json | None = None

    def feed(self, chunk: Json) -> Iterator[Delta]:
        kind, index = chunk.get("type"), chunk.get("output_index")
        if kind in _ITEM_OF_DELTA:
            wanted = {"type": _ITEM_OF_DELTA[kind], "id": chunk.get("item_id")}
            if chunk["delta"]:
                item = self._find(index, wanted) or self._add(index, wanted)
                yield from item.delta(chunk["delta"])
        elif kind == "response.reasoning_summary_part.added" and chunk.get("summary_index"):
            if earlier := self._find(index, {"type": "reasoning", "id": chunk.get("item_id")}):
                yield from earlier.delta("\n\n")
        elif kind == "response.output_item.added":
            self._add(index, chunk["item"])
        elif kind == "response.output_item.done":
            yield from self._finish(index, chunk["item"])
        elif kind in ("response.completed", "response.incomplete"):
            self._response = chunk["response"]
            for data in [] if self._items else chunk["response"].get("output") or []:
                yield from self._finish(None, data)
        elif kind == "response.failed":
            raise failures.Failure(chunk["response"].get("error") or "The response failed.")
        elif kind == "error":
            raise failures.Failure(chunk)

    def _add(self, index: int | None, data: Json) -> _Item:
        self._items.append(_Item(index, data, self._ids.claim(data.get("call_id"))))
        return self._items[-1]

    def _find(self, index: int | None, data: Json) -> _Item | None:
        """llama.cpp gives no indexes, and some proxies change an item's id as it streams."""
        near = [
            item
            for item in self._items
            if not item.done and item.data["type"] == data["type"] and index in (None, item.index)
        ]
        names = {data.get("id"), data.get("call_id")} - {None}
        named = [item for item in near if names & {item.data.get("id"), item.data.get("call_id")}]
        return named[0] if named else near[-1] if near else None

    def _finish(self, index: int | None, data: Json) -> Iterator[Delta]:
        item = self._find(index, data) or self._add(index, data)
        item.data, item.done = data, True
        if not item.streamed and item.text and not item.refuses:
            yield from item.delta(item.text)

    def reply(self) -> Reply:
        if (response := self._response) is None:
            raise failures.ended_early()
        reason = (response.get("incomplete_details") or {}).get("reason")
        usage = openai_usage(response.get("usage") or {}, "input_tokens", "output_tokens")
        # llama.cpp calls a reply completed even when the limit cut it off.
        at_limit = usage and usage.output_tokens == self._max_tokens
        cut = reason or at_limit or response.get("status") == "incomplete"
        stop: Stop = "length" if cut else "end"
        if reason == "content_filter" or any(item.refuses for item in self._items):
            stop = "refusal"
        notes = (n for i in self._items for part in i.parts for n in part.get("annotations") or [])
        return WireReply(
            [block for item in self._items for block in item.blocks()],
            stop,
            usage,
            cited(notes),
            sum(item.data["type"] == "web_search_call" for item in self._items),
        )
