"""Agents give back all that they took. `benchmarks/stress.py` does this at full size."""

import asyncio
import gc
import subprocess
import sys
import weakref

import psutil
import pytest
from support import ROOT, eventually

from hintloop import CodingAgent
from hintloop.testing import Call, Stall


def work(body):
    return "Done." if len(body["messages"]) > 1 else Call("Bash", {"command": "date >now"})


@pytest.mark.parametrize("ending", ["done", "cancelled"])
def test_a_closed_agent_is_freed_and_leaves_no_process(server, project, ending):
    server.otherwise = work if ending == "done" else Stall("Half")
    before = set(psutil.Process().children())

    async def use():
        async with CodingAgent(
            **server.options(), working_directory=project, permission_mode="bypass"
        ) as agent:
            async for event in agent.run("Go"):
                if event.type == "text_delta" and ending == "cancelled":
                    agent.cancel()
            assert event.type == ending
            return weakref.ref(agent.system_state)

    state = asyncio.run(use())
    assert set(psutil.Process().children()) <= before
    eventually(lambda: gc.collect() >= 0 and state() is None)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's count of shared memory")
def test_threads_descriptors_and_processes_return_to_where_they_began():
    command = [sys.executable, "benchmarks/stress.py", "20", "200"]
    lines = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    counts = [
        line.split(": ")[1].split(", ")[:3] for line in lines if line.startswith(("at", "af"))
    ]
    assert counts == [counts[0]] * 4
