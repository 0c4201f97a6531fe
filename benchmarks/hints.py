"""The size and cost of a hint, and what loop detection does on recorded runs.

python benchmarks/hints.py [TRAJECTORIES.jsonl]
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles

from hintloop import SystemState, ToolRegistry
from hintloop.runtime import Caller, LoopThread, shared

TRAJECTORIES = Path(__file__).parent.parent.parent / "shared/data/trajectories.jsonl"
EDITOR = {"view": "Read", "create": "Write"}


def as_call(step, root):
    """A recorded step as `record_call` takes it. Results are cut, so their digests stand in."""
    tool, params, result = step["tool"], step["args"], {"output": step["result_sha1"]}
    if tool == "execute_bash":  # the records have no exit codes
        failed = re.search(r"Traceback|Error\b|ERROR|FAILED", step["result"])
        return "Bash", params, {**result, "exit_code": int(bool(failed))}, []
    if tool != "str_replace_editor":
        return tool, params, result, []
    tool, path = EDITOR.get(params["command"], "Edit"), root + params["path"]
    params = {**params, "file_path": path}
    del params["command"], params["path"]
    if step["result"].startswith("ERROR"):
        return tool, params, {"error": step["result_sha1"]}, []
    return tool, params, result, [] if tool == "Read" else [path]


def replay(run, state):
    """The hint after each step of a run, with one call a turn, until it ends or is stopped."""
    state.restore({})
    hints = []
    for step in [None, *run["steps"]]:
        if step:
            state.record_call(*as_call(step, state.root))
        hints.append(state.hints.preview(state))
        state.hints.commit(hints[-1])
        if hints[-1].stuck:
            break
    return hints


def repeats(run):
    """Whether some ten steps hold one call and result five times."""
    keys = [json.dumps([s["tool"], s["args"], s["result_sha1"]]) for s in run["steps"]]
    return any(max(Counter(keys[n : n + 10]).values()) >= 5 for n in range(len(keys)))


def warned(hints):
    return any("loop" in hint.warnings for hint in hints)


def report_replay(path, state):
    runs = [json.loads(line) for line in path.read_text().splitlines()]
    replays = [(run, replay(run, state)) for run in runs]
    groups = {
        "repeat 5 in 10": [hints for run, hints in replays if repeats(run)],
        "resolved": [hints for run, hints in replays if run["resolved"]],
        "unresolved": [hints for run, hints in replays if not run["resolved"]],
    }
    for name, group in groups.items():
        stopped = sum(bool(hints[-1].stuck) for hints in group)
        print(f"{name}: {len(group)} runs, {sum(map(warned, group))} warned, {stopped} stopped")
    for run, hints in replays:
        if warned(hints):
            first = next(n for n, hint in enumerate(hints) if "loop" in hint.warnings)
            end = f", stopped after {len(hints) - 1}" if hints[-1].stuck else ""
            kind = "resolved" if run["resolved"] else "unresolved"
            print(f"  {run['id']} ({kind}, {len(run['steps'])} steps): warned after {first}{end}")
    report_sizes("replayed", [hint for _, hints in replays for hint in hints])


def report_sizes(name, hints):
    sizes = [len(hint.text) for hint in hints]
    middle, high = median(sizes), quantiles(sizes, n=20)[-1]
    print(f"{len(sizes)} {name} hints: median {middle:.0f} characters, 95th percentile {high:.0f}")


def report_long_run(state, turns=1050):
    """Real Read, Edit and TodoWrite calls. Each third turn reads a new file."""
    subprocess.run(["git", "init", "-q", state.root], check=True)
    registry, caller = ToolRegistry(), Caller(LoopThread("benchmark"))
    for number in range(0, turns, 3):
        Path(state.root, f"module_{number}.py").write_text("value = 0\n" + "# filler\n" * 200)

    async def build():
        started = time.perf_counter()
        hint = await state.hints.prepare(state, caller)
        state.hints.commit(hint)
        return hint, time.perf_counter() - started

    hints, peeks, seconds, empty = [], [], [], []
    for turn in range(turns):
        file = {"file_path": f"module_{turn - turn % 3}.py"}
        if turn % 30 == 2:
            done = turn // 30 % 6
            statuses = (["completed"] * done + ["in_progress"] + ["pending"] * 5)[:6]
            todos = [
                {"content": f"Move part {turn // 180}.{n} to the new interface", "status": status}
                for n, status in enumerate(statuses)
            ]
            tool, params = "TodoWrite", {"todos": todos}
        elif turn % 12 == 1:
            tool, params = "Edit", {**file, "old_string": "value = 0", "new_string": "value = 1"}
        else:
            tool, params = "Read", {**file, "offset": turn % 3 + 1}
        assert registry.get_tool(tool, state).execute(params).success
        if turn in (0, turns - 100):
            time.sleep(2.1)  # the time that real turns take: a file just written is hashed again
        started = time.perf_counter()
        state.get_system_hint()
        peeks.append(time.perf_counter() - started)
        started = time.perf_counter()
        state.workspace.real_paths()
        empty.append(time.perf_counter() - started)
        hint, took = shared.submit(build()).result()
        hints.append(hint)
        seconds.append(took)
    report_sizes("scripted", hints)
    timed = {"get_system_hint()": peeks, "in the loop": seconds, "an empty request": empty}
    for name, times in timed.items():
        early, late = median(times[:100]) * 1000, median(times[-100:]) * 1000
        print(
            f"{name}: median {early:.2f} ms in the first 100 turns, {late:.2f} ms in the last 100"
        )


def main():
    path = Path(sys.argv[1]) if sys.argv[1:] else TRAJECTORIES
    with tempfile.TemporaryDirectory() as folder:
        with closing(SystemState(folder)) as state:
            report_replay(path, state) if path.exists() else print(f"No {path}, so no replay.")
        with closing(SystemState(folder)) as state:
            report_long_run(state)


if __name__ == "__main__":
    main()
