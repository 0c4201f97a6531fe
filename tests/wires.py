"""Builds provider streams, and asks one model with no agent around it."""

import json
from dataclasses import dataclass, field

import pytest

from hintloop.errors import ProviderError
from hintloop.messages import calls_of, text_message
from hintloop.providers import Reply, Request
from hintloop.runtime import Caller, shared
from hintloop.testing import Raw

IMAGE = {"type": "image", "media_type": "image/png", "data": "aGk="}
HELLO = [text_message("user", "Hello")]


def one_wire_by_default(usual):
    """A `wire` fixture for costly tests, whose other wires are marked slow."""
    names = ("anthropic", "chat", "responses")
    params = [pytest.param(n, marks=() if n == usual else pytest.mark.slow) for n in names]
    return pytest.fixture(params=params)(lambda request: request.param)


@dataclass
class Outcome:
    events: list = field(default_factory=list)
    reply: Reply | None = None
    error: ProviderError | None = None

    def streamed(self, kind):
        return "".join(event.delta for event in self.events if event.type == kind)

    @property
    def calls(self):
        return [(call["name"], call["input"]) for call in calls_of(self.reply.content)]

    def answered(self):
        """The history after this reply, with a result for each call."""
        results = [result(call["id"]) for call in calls_of(self.reply.content)]
        reply = {"role": "assistant", "content": self.reply.content}
        return [*HELLO, reply, *results, text_message("hint", "A hint")]


def start(model, messages=HELLO, tools=(), conversation="one"):
    outcome = Outcome()

    async def emit(event):
        outcome.events.append(event)

    async def work():
        request = Request("Be brief.", tools, messages, conversation)
        try:
            outcome.reply = await model.complete(request, emit, Caller(shared))
        except ProviderError as error:
            outcome.error = error
        return outcome

    return outcome, shared.submit(work())


def ask(model, *args, **options):
    return start(model, *args, **options)[1].result()


def called(*ids):
    calls = [{"type": "tool_call", "id": id, "name": "Look", "input": {}} for id in ids]
    return {"role": "assistant", "content": calls}


def result(call_id, *more, **fields):
    content = [{"type": "text", "text": "Found"}, *more]
    return {"role": "tool", "call_id": call_id, "content": content, **fields}


def stream(*chunks):
    names = [f"event: {chunk['type']}\n" if "type" in chunk else "" for chunk in chunks]
    lines = (f"{name}data: {json.dumps(c)}\n\n" for name, c in zip(names, chunks, strict=True))
    return Raw("".join(lines).encode())


def chat(*deltas, finish="stop", **last):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return stream(*chunks, {"choices": [{"finish_reason": finish}], **last})


def responses(*items, **response):
    done = [{"type": "response.output_item.done", "item": item} for item in items]
    return stream(*done, {"type": "response.completed", "response": response})


def anthropic(*blocks, stop="end_turn", usage=None):
    starts = [
        {"type": "content_block_start", "index": index, "content_block": block}
        for index, block in enumerate(blocks)
    ]
    end = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
    return stream(*starts, end, {"type": "message_stop"})


def refusal(status, body):
    return Raw(json.dumps(body).encode(), status, "application/json")
