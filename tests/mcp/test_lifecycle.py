"""Servers that fail, change or linger."""

import gc
import json
import subprocess
import sys
import threading

import pytest
from support import eventually, of_type, results

from hintloop import CodingAgent
from hintloop.testing import Call

ECHO = Call("mcp__s__echo")


def notices(events):
    return [event.message for event in of_type(events, "notice")]


@pytest.mark.slow
def test_servers_that_do_not_start_cost_only_a_notice(make_agent, server, plain, capfd):
    silent = plain(silent=True)
    servers = {
        "broken": plain(broken=True).config,
        "missing": {"command": "no-such-program"},
        "lost": plain().config | {"cwd": "nowhere"},
        "silent": silent.config | {"startup_timeout_sec": 0.3},
        "s": plain("echo").config,
    }
    server.add(ECHO, "Done.")
    events = list(make_agent(mcp_servers=servers).run("Go"))
    broken, lost, missing, quiet = sorted(notices(events))
    assert "the database is missing" in broken and "nowhere" in lost
    assert "Cannot run no-such-program" in missing and "no answer" in quiet
    assert results(events) == [{"content": "echo got {}"}] and events[-1].type == "done"
    assert silent.processes == [] and capfd.readouterr().err == ""


@pytest.mark.slow
@pytest.mark.parametrize(("tool", "said"), [("die", "out of cheese"), ("hang", "no answer")])
def test_a_lost_call_is_not_repeated_and_the_next_reconnects(make_agent, server, plain, tool, said):
    mcp = plain("echo", tool)
    config = mcp.config | ({"tool_timeout_sec": 1} if tool == "hang" else {})
    server.add(Call(f"mcp__s__{tool}"), ECHO, "Done.")
    events = list(make_agent(mcp_servers={"s": config}).run("Go"))
    (notice,), (lost, fine) = notices(events), results(events)
    assert said in notice and "may or may not" in lost["error"]
    assert fine == {"content": "echo got {}"}
    assert [call["name"] for call in mcp.received("tools/call")] == [tool, "echo"]
    assert server.requests[-1]["tools"] == server.requests[0]["tools"]


def test_cancelling_a_call_tells_the_server_and_keeps_it(make_agent, server, plain):
    mcp = plain("echo", "hang")
    agent = make_agent(mcp_servers={"s": mcp.config})
    server.add(Call("mcp__s__hang"), ECHO, "Done.")
    threading.Thread(
        target=lambda: eventually(lambda: mcp.received("tools/call"), 60) and agent.cancel()
    ).start()
    assert agent.run("Go").wait().status == "cancelled"
    eventually(lambda: mcp.received("notifications/cancelled"))
    assert results(agent.run("Again")) == [{"content": "echo got {}"}]
    assert len(mcp.received("initialize")) == 1


def test_cancelling_and_closing_do_not_wait_for_a_start(make_agent, plain):
    mcp = plain(silent=True)
    agent = make_agent(mcp_servers={"s": mcp.config | {"startup_timeout_sec": 1000}})
    run = agent.run("Go")
    eventually(lambda: run.poll(0.01) or mcp.processes, 60)
    agent.cancel()
    assert run.wait().status == "cancelled"
    agent.close()
    assert mcp.processes == []


@pytest.mark.slow
@pytest.mark.parametrize("filler", [0, 50], ids=["direct", "pair"])
@pytest.mark.parametrize("broken", [False, True], ids=["changed", "down"])
def test_a_resume_keeps_the_tool_list(make_agent, server, plain, broken, filler):
    mcp = plain("echo", *(f"t{n}" for n in range(filler)))
    call = Call("McpCall", {"tool": ECHO.name}) if filler else ECHO
    server.add(call, "Done.", call, "Done.")
    with make_agent(mcp_servers={"s": mcp.config}) as first:
        first.run("Go").wait()
    mcp.plan("other", broken=broken)
    second = make_agent(mcp_servers={"s": mcp.config}, resume=first.conversation_id)
    assert "error" in results(second.run("Again"))[0]
    assert server.requests[-1]["tools"] == server.requests[0]["tools"]


def test_a_new_conversation_gets_the_new_list(make_agent, server, plain):
    mcp = plain("old")
    agent = make_agent(mcp_servers={"s": mcp.config}, builtin_tools=[])
    server.otherwise = "Done."
    agent.run("One").wait()
    mcp.plan("new")
    agent.run("Two").wait()
    agent.reset()
    agent.run("Three").wait()
    lists = [[tool["name"] for tool in request["tools"]] for request in server.requests]
    assert lists == [["mcp__s__old"], ["mcp__s__old"], ["mcp__s__new"]]


@pytest.mark.slow
def test_a_fork_outlives_its_parent(make_agent, server, plain):
    agent = make_agent(mcp_servers={"s": plain("echo").config})
    server.add(ECHO, "Done.", ECHO, "Done.")
    agent.run("Go").wait()
    with agent.fork() as fork:
        agent.close()
        events = list(fork.run("Again"))
    assert results(events) == [{"content": "echo got {}"}] and notices(events) == []


@pytest.mark.slow
@pytest.mark.parametrize("how", ["close", "drop"])
def test_a_server_and_its_children_end_with_the_agent(server, project, plain, how):
    mcp = plain("echo", child=True)
    agent = CodingAgent(
        **server.options(), working_directory=project, mcp_servers={"s": mcp.config}
    )
    server.add("Done.")
    agent.run("Go").wait()
    assert len(mcp.processes) == 3  # with the guard
    if how == "close":
        agent.close()
    del agent
    eventually(lambda: gc.collect() is None or not mcp.processes)


HOST = """
import json, sys
from hintloop import CodingAgent
agent = CodingAgent(**json.loads(sys.argv[1]))
print(agent.run("Go").wait().status, "mcp" in sys.modules, flush=True)
input()
agent.close()
"""


@pytest.mark.slow
@pytest.mark.parametrize("how", ["killed", "closed", "no server"])
def test_a_stubborn_server_does_not_outlive_its_host(server, project, plain, how):
    mcp = plain("echo", child=True, stubborn=True)
    servers = {} if how == "no server" else {"s": mcp.config}
    options = server.options() | {"working_directory": str(project), "mcp_servers": servers}
    server.add("Done.")
    command = [sys.executable, "-c", HOST, json.dumps(options)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        assert host.stdout.readline().split() == [b"completed", str(bool(servers)).encode()]
        assert bool(mcp.processes) == bool(servers)
        host.kill() if how == "killed" else host.communicate(b"\n")
    eventually(lambda: not mcp.processes)
