"""Times importing the package, and cancelling a stalled stream and a running command."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from hintloop import CodingAgent
from hintloop.testing import Call, ScriptedServer, Stall

ROUNDS = 20
IMPORT = "import time; t = time.perf_counter(); import hintloop; print(time.perf_counter() - t)"


def show(name: str, seconds: list[float]) -> None:
    median, worst = statistics.median(seconds) * 1000, max(seconds) * 1000
    print(f"{name}: median {median:.1f} ms, worst {worst:.1f} ms")


def cancel_time(agent: CodingAgent, after: str) -> float:
    run = agent.run("Go")
    next(event for event in run if event.type == after)
    while run.poll(0.05):
        pass
    start = time.perf_counter()
    agent.cancel()
    assert run.wait().status == "cancelled"
    return time.perf_counter() - start


def main(folder: str) -> None:
    os.environ["HINTLOOP_HOME"] = os.path.join(folder, "home")
    os.mkdir(project := os.path.join(folder, "project"))
    imports = [subprocess.check_output([sys.executable, "-c", IMPORT]) for _ in range(ROUNDS)]
    show("import hintloop", list(map(float, imports)))
    cases = {
        "a stalled stream": (Stall("Half"), "text_delta"),
        "a running command": (Call("Bash", {"command": "echo on; sleep 60"}), "tool_output_delta"),
    }
    for name, (step, after) in cases.items():
        with ScriptedServer("Warm.", otherwise=step) as server:
            options = {"working_directory": project, "permission_mode": "bypass"}
            with CodingAgent(**server.options(), **options) as agent:
                agent.run("Warm up").wait()
                show(f"cancel {name}", [cancel_time(agent, after) for _ in range(ROUNDS)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary)
