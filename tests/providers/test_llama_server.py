"""The whole agent against a real llama.cpp server."""

import json

import pytest
from llama import PROMPT
from support import of_type

from hintloop import CodingAgent

pytest_plugins = ["llama"]
pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("provider", "path"), [("anthropic", ""), ("openrouter", "/v1")])
def test_a_streamed_call_runs_and_its_result_is_accepted(
    llama_url, project, monkeypatch, provider, path
):
    monkeypatch.setenv("MAX_TOKENS", "96")
    with CodingAgent(
        "dummy-key",
        "smol",
        llama_url + path,
        provider,
        working_directory=project,
        builtin_tools=["Write"],
    ) as agent:
        events = list(agent.run(PROMPT, max_iterations=2))

    assert of_type(events, "error") == []
    call, outcome = of_type(events, "tool_call")[0], of_type(events, "tool_execution_complete")[0]
    deltas = [e.delta for e in of_type(events, "tool_call_delta") if e.call_id == call.call_id]
    assert len(deltas) > 1
    assert json.loads("".join(deltas)) == call.input
    assert (outcome.call_id, outcome.success) == (call.call_id, True)
    assert (project / call.input["file_path"]).read_text() == call.input["content"]
    # The server answered a second request, which held the call and its result.
    first, second = of_type(events, "usage")
    assert second.input_tokens > first.input_tokens > 0
