"""Tests an app that embeds the agent, with no key and no network: `pytest test_your_app.py`."""

from hintloop import CodingAgent
from hintloop.testing import Call, ScriptedServer


def add_licence(agent: CodingAgent) -> list[str]:
    """The app under test."""
    return agent.run("Add an MIT licence").wait().files_changed


def test_add_licence(tmp_path):
    write = Call("Write", {"file_path": "LICENSE", "content": "MIT\n"})
    isolated = {"working_directory": tmp_path, "load_settings": False, "save": False}
    with (
        ScriptedServer(write, "Added.") as server,
        CodingAgent(**server.options(), **isolated) as agent,
    ):
        assert add_licence(agent) == ["LICENSE"]
    assert "MIT licence" in str(server.requests[0]["messages"])
