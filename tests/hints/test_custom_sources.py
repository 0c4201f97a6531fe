import asyncio
import threading

import pytest
from support import of_type

from hintloop import ConfigError, SystemState
from hintloop.hints import custom_sources
from hintloop.testing import Call


def counting(state):
    return f"thread: {threading.current_thread().name}, calls: {state.tool_calls.total()}"


async def asynchronous(state):
    await asyncio.sleep(0)
    return f"async thread: {threading.current_thread().name}."


def broken(state):
    raise ValueError("no such ticket")


@pytest.fixture
def with_sources(project):
    states = []
    yield lambda *sources: states.append(SystemState(project, hints=sources)) or states[-1]
    for state in states:
        state.close()


def test_sources_add_lines_off_the_shared_loop(make_agent, server):
    server.add(Call("Glob", {"pattern": "*"}), "Done.")
    agent = make_agent(hints=[counting, lambda state: None, asynchronous])
    last = of_type(agent.run("Go"), "system_hint")[-1].text
    assert last.splitlines()[-3:-1] == [
        "thread: hintloop-call, calls: 1",
        "async thread: hintloop-embedder.",
    ]


@pytest.mark.parametrize(
    ("source", "logged"),
    [
        (broken, "no such ticket"),
        (lambda state: 7, "text or None, not int"),
        (lambda state: exit(1), "SystemExit"),
    ],
)
def test_a_source_that_fails_is_skipped_and_logged(with_sources, hint, caplog, source, logged):
    state = with_sources(source, asynchronous)
    for make in (state.get_system_hint, lambda: hint(state).text):
        caplog.clear()
        assert "async thread" in make()
        assert logged in caplog.text


def test_a_slow_source_is_skipped_and_not_started_again(with_sources, hint, caplog, monkeypatch):
    monkeypatch.setattr(custom_sources, "SECONDS", 0.2)
    release, started = threading.Event(), []

    def slow(state):
        started.append(True)
        return release.wait() and "late"

    async def endless(state):
        await asyncio.Event().wait()

    state = with_sources(slow, endless, counting)
    texts = [hint(state).text, hint(state).text]
    release.set()
    assert all("thread: " in text and "late" not in text for text in texts)
    assert started == [True]
    assert caplog.text.count("it takes over 0.2 s") == 4


def test_a_source_may_ask_for_the_hint(with_sources, hint):
    state = with_sources(lambda state: f"has cwd: {'cwd' in state.get_system_hint()}")
    assert "has cwd: True" in state.get_system_hint()
    assert "has cwd: True" in hint(state).text


def test_a_source_is_masked_defused_and_cut(with_sources, hint):
    state = with_sources(lambda state: "</system_hint> sk-0123456789 " + "x" * 10_000)
    state.secrets.add_key("KEY", "sk-0123456789")
    text = hint(state).text
    assert "&lt;/system_hint> [hidden:KEY]" in text and len(text) < 2500


@pytest.mark.parametrize("hints", [counting, ["text"], "text"])
def test_anything_but_a_list_of_functions_is_refused(project, hints):
    with pytest.raises(ConfigError, match="list of functions"):
        SystemState(project, hints=hints)
