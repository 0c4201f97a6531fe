"""The memory and time that the file tools take on large files. Needs 2 GB of free disk.

Added memory is the rise in peak resident size, of the host and the worker together.
"""

import sys
import tempfile
import time
from pathlib import Path

from hintloop import SystemState, ToolRegistry

LOG_BYTES = 2 * 1024**3
MOST_ADDED_MB = 50
LINE = b"2026-01-01T00:00:00Z INFO request served in 12 ms, status 200 .\n"


def peak_mb(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


def timed(state, tool, **params):
    started = time.perf_counter()
    result = ToolRegistry(user_tools=False).get_tool(tool, state).execute(params)
    return result, time.perf_counter() - started


def fill(path, piece):
    block = piece * (2**16 // len(piece))
    with path.open("wb") as file:
        for _ in range(LOG_BYTES // len(block)):
            file.write(block)


def read_log(state, log):
    """Prints each read's figures, and returns the most memory that any added."""

    def peak():
        return peak_mb("self") + peak_mb(state.workspace.start().process.pid)

    log.write_bytes(LINE)
    timed(state, "Read", file_path=log.name)  # so that imports are not counted
    base, lines = peak(), LOG_BYTES // len(LINE)
    for piece, ranges in [
        (LINE, {"first lines": 1, "middle lines": lines // 2, "last lines": lines - 499}),
        (b"k", {"only line": 1}),
    ]:
        fill(log, piece)
        for label, offset in ranges.items():
            result, seconds = timed(state, "Read", file_path=log.name, offset=offset, limit=500)
            assert result.data["content"].startswith(f"{offset}\t"), result.error
            print(f"Read 2 GB, {label:<13} {seconds:7.3f} s  +{peak() - base:.1f} MB")
    return peak() - base


def edit_source(state, path):
    path.write_text("".join(f"int value_{n} = compute({n});\r\n" for n in range(100_000)))
    timed(state, "Read", file_path=path.name)
    for label, old, options in [
        ("one place", "compute(50000)", {}),
        ("a miss", "int value_70000 = compte(70000);", {}),
        ("every line", "compute", {"replace_all": True}),
    ]:
        params = {"file_path": path.name, "old_string": old, "new_string": "other", **options}
        result, seconds = timed(state, "Edit", **params)
        assert result.success or "line 70001" in result.error, result.error
        print(f"Edit 100,000 lines, {label:<10} {seconds:.3f} s")


def main():
    if sys.platform != "linux":
        sys.exit("This benchmark reads /proc, so it needs Linux.")
    with tempfile.TemporaryDirectory() as folder:
        state = SystemState(folder)
        try:
            added = read_log(state, Path(folder, "big.log"))
            edit_source(state, Path(folder, "big.c"))
        finally:
            state.close()
    if added >= MOST_ADDED_MB:
        sys.exit(f"Reading added {added:.0f} MB, and the limit is {MOST_ADDED_MB}.")


if __name__ == "__main__":
    main()
