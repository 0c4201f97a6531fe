"""Where the time of a turn goes, for an embedder that reads every event.

The model has a process of its own and answers at once. Its own time is left out: a turn runs from
its reply to the arrival of the next request. Each turn is one command that prints 2 KB.
"""

import multiprocessing
import os
import subprocess
import tempfile
from itertools import count, pairwise
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from time import monotonic

from hintloop import CodingAgent
from hintloop.testing import Call, Reply, ScriptedServer

TURNS, SAMPLE = 200, 30
TEXT = "That looks right so far. Now I will run the next check and read what it prints."
READS = "seq -f %063.0f {0}00 {0}31"
WRITES = READS + " | tee numbers.txt"
CASES = {
    "Anthropic wire": ("anthropic", READS, "bypass"),
    "Responses wire": ("responses", READS, "bypass"),
    "Chat wire": ("chat", READS, "bypass"),
    "Anthropic wire, writes a file": ("anthropic", WRITES, "bypass"),
    "Anthropic wire, writes a file, sandbox": ("anthropic", WRITES, "auto"),
}
# Each stage ends at this event, and the last at the request's arrival.
STAGES = {
    "tool_call": "stream",
    "tool_execution_start": "authorise",
    "tool_execution_complete": "run",
    "system_hint": "hint",
}


class TimedServer(ScriptedServer):
    def _answer(self, *args):
        arrived, answer = monotonic(), super()._answer(*args)
        self.times.append((arrived, monotonic()))
        return answer


def serve(pipe: Connection, wire: str, command: str) -> None:
    numbers = count(1)

    def reply(body: dict) -> Reply:
        return Reply(TEXT, [Call("Bash", {"command": command.format(next(numbers))})])

    with TimedServer(otherwise=reply, keep_requests=1) as server:
        server.times = []
        pipe.send(server.options(wire))
        pipe.recv()
        pipe.send(server.times)


def measure(project: Path, wire: str, command: str, mode: str) -> list[list[float]]:
    """The milliseconds in each stage of each turn."""
    pipe, theirs = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(
        target=serve, args=(theirs, wire, command), daemon=True
    )
    server.start()
    options = {"working_directory": project, "permission_mode": mode, "context_window": 10**7}
    with CodingAgent(**pipe.recv() | options) as agent:
        run = agent.run("Run the checks", TURNS + 1)
        moments = [monotonic() for event in run if event.type in STAGES][1:]
        assert run.result.status == "max_iterations", run.result
    pipe.send(None)
    times, turns = pipe.recv(), []
    for turn in range(TURNS):
        marks = [times[turn][1], *moments[turn * 4 : turn * 4 + 4], times[turn + 1][0]]
        turns.append([(b - a) * 1000 for a, b in pairwise(marks)])
    return turns


def main(folder: Path) -> None:
    os.environ["HINTLOOP_HOME"] = str(folder / "home")
    print(f"Medians in ms of the first and last {SAMPLE} of {TURNS} turns. Stages are of the last.")
    for number, (name, case) in enumerate(CASES.items()):
        subprocess.run(["git", "init", "-q", project := folder / str(number)], check=True)
        turns = measure(project, *case)
        early, late = (median(map(sum, part)) for part in (turns[:SAMPLE], turns[-SAMPLE:]))
        stages = zip([*STAGES.values(), "request"], zip(*turns[-SAMPLE:], strict=True), strict=True)
        parts = ", ".join(f"{stage} {median(times):.1f}" for stage, times in stages)
        print(f"{name}: early {early:.1f}, late {late:.1f} ({parts})", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
