"""Whether a command's output costs time in proportion to its size, and memory that is bounded.

Each kind is printed at 2 MB and at 20 MB by a new worker, in the foreground and as a job.
Time is the CPU of the host and the worker, and memory is the rise of the worker's peak. Linux only.
"""

import re
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from hintloop import SystemState, ToolRegistry

SIZES = (2_000_000, 20_000_000)
PIECES = {
    "many lines": b"0123456789012345678901234567890123456789\n",
    "one long line": b"x",
    "escape codes": b"\x1b[1;31merror\x1b[0m: \x1b]8;;link\x07text\n",
    "unfinished codes": b"\x1b]title\x1b[1;",
    "carriage returns": b"\r[=====>     ] 50%",
    "CRLF lines": b"0123456789012345678901234567890123456789\r\n",
    "backspaces": b"working |\b/\b-\b\n",
}
REGISTRY = ToolRegistry()


def usage(worker):
    """Seconds of CPU, and the worker's peak in MB."""
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())
    return time.process_time() + sum(worker.cpu_times()[:2]), int(peak[1]) / 1024


def cost(folder, background):
    with closing(SystemState(folder)) as state:

        def call(name, **params):
            result = REGISTRY.get_tool(name, state).execute(params)
            assert result.success, result.error
            return result.data

        call("Bash", command="true")
        worker = psutil.Process(state.workspace.start().process.pid)
        before = usage(worker)
        job = call("Bash", command="cat output", run_in_background=background)
        while job.get("background_job_id") and "exit_code" not in call(
            "BashOutput", bash_id=job["background_job_id"]
        ):
            time.sleep(0.05)
        return [new - old for old, new in zip(before, usage(worker), strict=True)]


def main(folder):
    print(f"{'':<30}{'CPU, ms':>16}{'ratio':>7}{'memory, MB':>14}")
    for name, piece in PIECES.items():
        for place in ("foreground", "job"):
            costs = []
            for size in SIZES:
                Path(folder, "output").write_bytes(piece * (size // len(piece)))
                costs.append(cost(folder, place == "job"))
            (small, low), (large, high) = costs
            times = f"{small * 1000:8.0f}{large * 1000:8.0f}{large / small:7.1f}"
            print(f"{f'{name}, {place}':<30}{times}{low:7.0f}{high:7.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
