"""Real providers' replies, through the real SDKs."""

import json
import random
from itertools import pairwise

import pytest
from support import ROOT, shared
from wires import ask

from hintloop.messages import calls_of, text_of
from hintloop.testing import Raw

NAMES = sorted(path.stem for path in (ROOT.parent / "shared/recordings").glob("*.json"))
KINDS = {
    "_context": "context",
    "_key": "auth",
    "_quota": "quota",
    "_upstream": "rate_limit",
    "_orphan_reasoning": "reasoning",
    "_mid_stream": "server",
}


def at_random(body, seed):
    cuts = sorted(random.Random(seed).sample(range(len(body)), 60))
    return [body[start:end] for start, end in pairwise([0, *cuts, len(body)])]


SPLITS = {
    "random": lambda body: at_random(body, 0),
    "whole": lambda body: [body],
    "crlf": lambda body: at_random(body.replace(b"\n", b"\r\n"), 1),
    "bytes": lambda body: [body[i : i + 1] for i in range(len(body))],
}


@pytest.mark.parametrize(
    "split", [pytest.param(s, marks=[] if s == "random" else pytest.mark.slow) for s in SPLITS]
)
@pytest.mark.parametrize("name", NAMES or ["absent"])
def test_a_recording_gives_what_it_states(make_model, server, monkeypatch, name, split):
    about = json.loads(shared(f"recordings/{name}.json").read_text())
    expected, extra = about["expect"], about.get("extra", {})
    monkeypatch.setenv("HINTLOOP_MAX_RETRIES", "0")
    kind = "text/event-stream" if about["status"] == 200 else "application/json"
    body = shared(f"recordings/{name}.sse").read_bytes()
    server.add(Raw(SPLITS[split](body), about["status"], kind))
    model = make_model(f"openai-{about['wire']}", "recorded")
    outcome = ask(model)

    assert outcome.streamed("text_delta") == expected["text"]
    assert outcome.streamed("thinking_delta") == expected["thinking"]
    if expected["error"]:
        assert [outcome.error.kind] == [k for end, k in KINDS.items() if name.endswith(end)]
        return
    reply, calls = outcome.reply, calls_of(outcome.reply.content)
    assert text_of(reply.content, "").strip() == extra.get("refusal", expected["text"]).strip()
    assert (reply.stop == "refusal") == ("refusal" in extra)
    thinking = "".join(block["text"] for block in reply.content if block["type"] == "reasoning")
    assert thinking == expected["thinking"]
    whole = [{"name": c["name"], "input": c["input"]} for c in calls if "fault" not in c]
    assert whole == expected["tool_calls"]
    cut = [call["name"] for call in extra.get("truncated_tool_calls", [])]
    assert [call["name"] for call in calls if "fault" in call] == cut
    if billed := extra.get("output_including_reasoning"):
        expected["usage"]["output"] = billed
    assert expected["usage"] == (
        reply.usage
        and {
            "input_total": reply.usage.input_tokens,
            "cache_read": reply.usage.cache_read_tokens,
            "output": reply.usage.output_tokens,
        }
    )
