import json

import pytest
from support import of_type, results
from wires import one_wire_by_default

from hintloop import CodingAgent
from hintloop.errors import ConfigError
from hintloop.testing import Call, Fail, Replay, Reply, record

wire = one_wire_by_default("responses")


@pytest.fixture
def tape(tmp_path):
    return tmp_path / "tapes" / "run.json"


@pytest.fixture
def elsewhere(tmp_path):
    folder = tmp_path.resolve() / 'another "place"'
    folder.mkdir()
    return folder


def replayed(replay, folder):
    with CodingAgent(provider=replay, working_directory=folder, permission_mode="bypass") as agent:
        return list(agent.run("Go"))


def said(events, kind):
    return "".join(event.delta for event in of_type(events, kind))


def test_a_run_is_replayed_in_another_folder(make_agent, server, wire, project, elsewhere, tape):
    write = Call("Write", {"file_path": f"{project}/é.txt", "content": f"{project}-old"})
    server.add(Fail(500), Reply("I will write it.", [write], thinking="Hmm. " * 9), "Done.")
    agent = make_agent(wire)
    with record(agent, tape):
        live = list(agent.run("Go"))
    (project / "é.txt").unlink()

    replay = Replay(tape, elsewhere)
    again = replayed(replay, elsewhere)
    assert (elsewhere / "é.txt").read_text() == f"{project}-old"
    assert list(project.iterdir()) == []
    assert (replay.remaining, len(server.requests)) == (0, 3)
    for kind in ("text_delta", "thinking_delta"):
        assert said(again, kind) == said(live, kind) != ""
    assert json.loads(said(again, "tool_call_delta")) == of_type(again, "tool_call")[0].input
    assert of_type(again, "usage") == of_type(live, "usage")
    assert again[-1] == live[-1]


def test_no_key_prompt_or_signature_is_saved(agent, server, tape):
    server.add(Reply(f"Your key is {server.api_key}", thinking="Hmm"))
    with record(agent, tape):
        agent.run("A private prompt").wait()
    saved = tape.read_text()
    assert "Your key is [hidden:" in saved
    assert [text for text in (server.api_key, "private", "signature") if text in saved] == []


def test_parallel_sub_agents_get_their_own_replies(agent, server, project, tape):
    def task(name):
        return Call("Task", {"description": name, "prompt": name, "subagent_type": "explore"})

    def answer(body):
        return "Found apples" if "apples" in json.dumps(body["messages"]) else "Found pears"

    server.add([task("apples"), task("pears")], answer, answer, "Done")
    with record(agent, tape):
        agent.run("Go").wait()
    saved = json.loads(tape.read_bytes())
    for _ in range(2):
        saved["replies"][1:3] = reversed(saved["replies"][1:3])
        tape.write_text(json.dumps(saved))
        events = replayed(Replay(tape, project), project)
        asked = {call.call_id: call.input["prompt"] for call in of_type(events, "tool_call")}
        ends = of_type(events, "tool_execution_complete")
        assert [asked[end.call_id] in str(end.result) for end in ends] == [True, True]


def test_running_past_the_end_is_an_error(agent, server, project, tape):
    server.add(Call("LS"))
    with record(agent, tape):
        agent.run("Go", max_iterations=1).wait()
    events = replayed(Replay(tape, project), project)
    assert len(results(events)) == 1
    assert "Record it again" in events[-1].error


def test_a_run_with_no_reply_keeps_the_old_recording(agent, server, tape):
    tape.parent.mkdir()
    tape.write_text("old")
    server.add(Fail(401))
    with record(agent, tape):
        agent.run("Go").wait()
    assert tape.read_text() == "old"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "Cannot read"),
        ("{", "line 1 column 2"),
        ("[]", "not written by"),
        ('{"hintloop_recording": 2}', "version 2"),
        ('{"model": "m", "context_window": null, "replies": [{}]}', "reply 1 is damaged"),
    ],
)
def test_a_bad_recording_is_refused(tmp_path, text, message):
    if text:
        (tmp_path / "bad.json").write_text(text)
    with pytest.raises(ConfigError, match=message):
        Replay(tmp_path / "bad.json", tmp_path)
