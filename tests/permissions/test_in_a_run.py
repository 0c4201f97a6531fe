"""Permissions as an embedder meets them, through a whole agent."""

import json

import pytest
from support import of_type, results, sent

from hintloop.config.projects import trust_folder
from hintloop.config.secrets import Secrets
from hintloop.testing import Call

TOKEN = "s3cret/value+1"
PEM = "-----BEGIN KEY-----\nAAAAB3NzaC1yc2E\n-----END KEY-----"


@pytest.mark.parametrize("mode", ["auto", pytest.param("bypass", marks=pytest.mark.slow)])
def test_secrets_reach_commands_and_nothing_else(make_agent, server, home, project, mode):
    show = 'echo "$TOKEN"; echo -n "$TOKEN" | base64; echo "$PEM" > key; export COPY=$TOKEN'
    server.add(
        Call("Bash", {"command": show}),
        Call("Read", {"file_path": "key"}),
        Call("Bash", {"command": "touch a", "unsandboxed": True}),
        "Done.",
    )
    secrets = {"TOKEN": TOKEN, "PEM": PEM}
    agent = make_agent(permission_mode=mode, secrets=secrets, approver=lambda request: True)
    events = list(agent.run("Go"))
    agent.close()

    assert (project / "key").read_text() == PEM + "\n"
    assert results(events)[0]["output"].split() == ["[hidden:TOKEN]"] * 2
    logs = "".join(path.read_text() for path in home.rglob("*.jsonl"))
    for text in (logs, sent(server), json.dumps([event.to_dict() for event in events])):
        assert "[hidden:PEM]" in text and "s3cret" not in text and "AAAAB3" not in text


def test_masking_twice_changes_nothing():
    secrets = Secrets()
    for name, value in {"WORD": "hid", "EMPTY": "", "TOKEN": TOKEN}.items():
        secrets.add(name, value)
    once = secrets.hide("hid s3cret%2Fvalue%2B1")
    assert secrets.hide(once) == once == "[hidden:WORD] [hidden:TOKEN]"


def test_plan_mode_holds_for_the_shell_and_for_sub_agents(make_agent, server, project):
    (project / "a").write_text("text")
    server.add(
        [Call("Bash", {"command": "cat a"}), Call("Bash", {"command": "cat a > b"})],
        Call("Task", {"description": "Try", "prompt": "Make c"}),
        Call("Bash", {"command": "touch c", "unsandboxed": True}),
        "I could not.",
        "Done.",
    )
    events = list(make_agent(permission_mode="plan", allow=["Bash"]).run("Go"))
    read, written, delegated, _ = results(events)
    assert read["output"] == "text"
    assert "ExitPlanMode" in written["error"] and "Report what should" in delegated["error"]
    assert [path.name for path in project.iterdir()] == ["a"]
    assert not of_type(events, "approval_request")


@pytest.mark.parametrize("trusted", [False, True])
def test_a_projects_tools_need_trust(make_agent, project, trusted):
    (project / ".hintloop/tools").mkdir(parents=True)
    (project / ".hintloop/tools/count_tool.py").touch()
    tool = {"name": "Count", "description": "Counts.", "input_schema": {"type": "object"}}
    (project / ".hintloop/tools.json").write_text(json.dumps({"tools": [tool]}))
    trust_folder(project, trusted)
    assert ("Count" in make_agent().tool_registry.get_all_tool_names()) == trusted
