"""What the Bash tool adds to a command: time, the delay of a cancellation, and memory."""

import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import psutil

from hintloop import SystemState, ToolRegistry
from hintloop.runtime import CancelToken, current_token

REGISTRY = ToolRegistry()
SHORT = "seq -f %063.0f 100 131"
FLOODS = {
    "short lines": "yes 0123456789012345678901234567890123456789",
    "one line": "cat /dev/zero",
}


def bash(state, command):
    return REGISTRY.get_tool("Bash", state).execute({"command": command})


def milliseconds(work):
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def start_once(folder):
    with closing(SystemState(folder)) as state:
        started = milliseconds(lambda: state.workspace.shell_name)
        first = milliseconds(lambda: bash(state, ":"))
        memory = psutil.Process(state.workspace.start().process.pid).memory_full_info()
        return started, first, memory.rss / 1e6, getattr(memory, "pss", memory.uss) / 1e6


def start_up(folder):
    rounds = [start_once(folder) for _ in range(15)]
    started, first, rss, pss = map(statistics.median, zip(*rounds, strict=True))
    print(f"worker, median of 15: start {started:.0f} ms, then its first command {first:.0f} ms")
    print(f"its memory after that: RSS {rss:.0f} MB, PSS {pss:.0f} MB")


def overhead(state):
    bash(state, f"'{sys.executable}' -m venv --without-pip env && . env/bin/activate")

    def after_pause(work):
        time.sleep(0.005)  # a model takes far longer, and the next shell starts meanwhile
        return milliseconds(work)

    pairs = [
        (
            after_pause(lambda: bash(state, SHORT)),
            after_pause(lambda: subprocess.run(["bash", "-c", SHORT], capture_output=True)),
        )
        for _ in range(300)
    ]
    ours, bare = map(statistics.median, zip(*pairs, strict=True))
    print(f"`seq` in an active venv, median of 300: {ours:.1f} ms (bare `bash -c`: {bare:.1f} ms)")


def cancel_once(state, command):
    token, asked = CancelToken(), []

    def cancel():
        asked.append(time.perf_counter())
        token.cancel()

    current_token.set(token)
    threading.Timer(0.1, cancel).start()
    bash(state, command)
    current_token.set(None)
    return (time.perf_counter() - asked[0]) * 1000


def cancellation(state):
    for name, command in (("plain", "sleep 9"), ("ignoring SIGTERM", "trap '' TERM; sleep 9")):
        times = [cancel_once(state, command) for _ in range(20)]
        median, worst = statistics.median(times), max(times)
        print(f"cancelling, {name}, 20 times: median {median:.0f} ms, worst {worst:.0f} ms")


def peak_megabytes(state):
    """The host's and the worker's peaks, added up."""
    status = Path(f"/proc/{state.workspace.start().process.pid}/status").read_text()
    worker = int(status.split("VmHWM:")[1].split()[0])
    return (worker + resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) * 1024 / 1e6


def floods(state):
    processes = psutil.Process(), psutil.Process(state.workspace.start().process.pid)
    before = sum(process.memory_info().rss for process in processes) / 1e6
    for name, source in FLOODS.items():
        took = milliseconds(lambda source=source: bash(state, f"{source} | head -c 2000000000"))
        added = peak_megabytes(state) - before
        print(f"printing 2 GB, {name}: {took / 1000:.1f} s, peak memory up {added:.0f} MB")


def main():
    with tempfile.TemporaryDirectory() as folder:
        start_up(folder)
        state = SystemState(folder)
        overhead(state)
        cancellation(state)
        if sys.platform == "linux":
            floods(state)
        state.close()


if __name__ == "__main__":
    main()
