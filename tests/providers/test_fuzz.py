"""Whatever a stream holds, it gives a reply that is safe to keep or a typed provider error.

FUZZ_SCALE=100 runs a hundred times the cases.
"""

import json
import os
import random
from itertools import pairwise

import pytest
from wires import ask

from hintloop.messages import calls_of
from hintloop.providers import Request
from hintloop.testing import Call, Raw, Reply, anthropic_dialect, chat_dialect, responses_dialect
from hintloop.testing.dialect import Turn

SCALE = int(os.environ.get("FUZZ_SCALE", "1"))
DIALECTS = {"anthropic": anthropic_dialect, "chat": chat_dialect, "responses": responses_dialect}
# Each streams in two pieces, and neither piece is JSON by itself.
WHOLE = [Call("Look", {"path": "main.py"}, "a"), Call("Write", {"text": "whole"}, "b")]
REPLIES = [
    Reply("Two calls, côte à côte.", WHOLE, thinking="Which files matter here?"),
    Reply("Cut in a call.", [WHOLE[0], Call("Write", '{"text": "half of i', "b")], stop="length"),
    Reply("Cut at a call.", [WHOLE[0], Call("Write", "", "b")], stop="length"),
]
DEEP = json.loads("[" * 600 + "]" * 600)
ODD = [None, True, -1, 7, 1.5, 10**400, float("nan"), float("inf"), "", "x", "\ud800", [], {}]
ODD += [["x"], [{}], [None], {"type": "text"}, {"text": 1}, "thinking", "function_call", DEEP]
FIELDS = ["usage", "error", "index", "id", "name", "text", "content", "refusal", "annotations"]
FIELDS += ["cost", "extra_content", "server_tool_use", "summary", "cache_read_input_tokens"]


@pytest.fixture
def model(make_model, wire, monkeypatch):
    monkeypatch.setenv("HINTLOOP_MAX_RETRIES", "0")
    return make_model(wire)


def frames_of(wire, reply):
    return list(DIALECTS[wire].stream(Turn(reply, "model", "signature", (9, 5))))


def events_of(wire, reply):
    return [json.loads(f.partition(b"data: ")[2]) for f in frames_of(wire, reply) if b"{" in f]


def play(model, events):
    """Hands the events straight to the reader, which is ten times as quick as a server."""

    async def chunks(*_):
        for event in json.loads(json.dumps(events)):
            yield event

    model._source._client.chunks = chunks
    return checked(model, ask(model))


def checked(model, outcome):
    assert all(
        isinstance(e.delta, str) and isinstance(e.get("tool", ""), str) for e in outcome.events
    )
    if outcome.error:
        assert outcome.error.kind != "provider" and len(str(outcome.error)) < 1000
        return []
    if usage := outcome.reply.usage:
        counts = [usage[name] for name in vars(usage) if name.endswith("_tokens")]
        assert all(type(count) is int and 0 <= count < 10**12 for count in counts)
        assert usage.cost is None or 0 <= usage.cost < float("inf")
    json.dumps(outcome.reply.content, ensure_ascii=False, allow_nan=False).encode()
    json.loads(model._source.body(Request("", [], outcome.answered())))
    calls = calls_of(outcome.reply.content)
    assert len({call["id"] for call in calls}) == len(calls)
    return [(call["name"], call["input"]) for call in calls if "fault" not in call]


def shuffled(rng, items):
    """With one item dropped, doubled or moved, or with the end cut off."""
    items, at, how = list(items), rng.randrange(len(items)), rng.randrange(4)
    if how == 0:
        return items[: at + 1]
    item = items[at] if how == 1 else items.pop(at)
    if how < 3 or not items:
        items.insert(rng.randint(0, len(items)), item)
    return items


def spoiled(rng, value):
    """With one value, at any depth, replaced, added or left out."""
    if value is DEEP or not value or not isinstance(value, dict | list) or rng.random() < 0.1:
        return rng.choice(ODD)
    if isinstance(value, list):
        at = rng.randrange(len(value))
        return [*value[:at], spoiled(rng, value[at]), *value[at + 1 :]]
    key = rng.choice(FIELDS if rng.random() < 0.2 else list(value))
    rest = {name: item for name, item in value.items() if name != key}
    return rest if rng.random() < 0.15 else rest | {key: spoiled(rng, value.get(key))}


def test_one_misplaced_event_runs_no_call_in_part_or_twice(model, wire):
    for seed in range(150 * SCALE):
        rng = random.Random(seed)
        reply = rng.choice(REPLIES)
        runnable = play(model, shuffled(rng, events_of(wire, reply)))
        whole = [(call.name, call.input) for call in reply.calls if call in WHOLE]
        assert all(runnable.count(call) <= whole.count(call) for call in runnable), seed


def test_events_of_any_shape_and_order(model, wire):
    for seed in range(200 * SCALE):
        rng = random.Random(seed)
        events = events_of(wire, rng.choice(REPLIES))
        for _ in range(rng.choice([1, 1, 2, 5])):
            at = rng.randrange(len(events))
            events[at] = spoiled(rng, events[at])
            events = shuffled(rng, events) if rng.random() < 0.2 else events
        play(model, events)


def in_pieces(rng, body):
    cuts = sorted(rng.choices(range(len(body) + 1), k=rng.choice([0, 5, 40])))
    return Raw([body[start:end] for start, end in pairwise([0, *cuts, len(body)])])


def test_bytes_split_anywhere_and_garbage_through_the_sdk(model, wire, server):
    body = b"".join(frames_of(wire, REPLIES[0])).replace(b"\\u00f4", "ô".encode())
    garbage = [b"\n\n", b"\r", b"\xff", b"\0", b"data: ", b"data: null\n\n", b"event: error\n"]
    for seed in range(10 * SCALE):
        rng = random.Random(seed)
        at, noise = rng.randrange(len(body)), rng.choice([*garbage, rng.randbytes(30)])
        rest = body[at + rng.choice([0, 0, 20, len(body)]) :]
        server.add(in_pieces(rng, body), in_pieces(rng, body[:at] + noise + rest))
        assert checked(model, ask(model)) == [(call.name, call.input) for call in WHOLE]
        checked(model, ask(model))
