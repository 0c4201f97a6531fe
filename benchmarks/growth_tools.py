"""How the file and search tools grow with ten times the size of a file or a tree. Needs Linux.

Each call runs in a fresh process, after a small one that pays for the imports. Its processor time
and its rise in peak memory include the worker and the searchers. Arguments pick cases by name.
"""

import json
import multiprocessing
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from hintloop import SystemState, ToolRegistry

LINES, FILES, LEVELS = 10_000, 2_000, 150


def source(size, end="\n"):
    return "".join(f"value_{n} = compute({n}){end}" for n in range(size))


def notebook(size):
    cell = {"cell_type": "raw", "metadata": {}, "source": source(10).splitlines(True)}
    cells = [cell | {"id": f"c{n}"} for n in range(size // 10)]
    return json.dumps({"cells": cells, "nbformat": 4, "nbformat_minor": 5}, indent=1)


TEXTS = {
    "many lines": source,
    "mixed line ends": lambda size: source(size, "\r\n") + "pass\n",
    "repeated lines": lambda size: "compute(7)\n" + "again = compute(0)\n" * size,
    "one line": lambda size: source(size, "; "),
    "one line, mixed ends": lambda size: f"pass\r\n{source(size, '; ')}\n",
}


def file_calls(text):
    def edit(old, new="other", **options):
        return "Edit", {"old_string": old, "new_string": new, **options}

    edits = [{"old_string": "compute(7)", "new_string": f"{n} + compute(7)"} for n in range(20)]
    return {
        "Read": ("Read", {"offset": text.count("\n")}),
        "Edit": edit("compute(7)"),
        "Edit all": edit("compute(", "call(\n", replace_all=True),
        "Edit that misses": edit("value_70 = compte(70)"),
        "MultiEdit": ("MultiEdit", {"edits": edits}),
        "Write": ("Write", {"content": text.replace("\r", "").replace("0)\n", "0)\nnew\n")}),
        "Grep": ("Grep", {"pattern": r"comp\w+\(7\)", "output_mode": "content"}),
    }


def file_case(make, call):
    def prepare(root, scale):
        (root / "a.txt").write_text(text := make(LINES * scale), newline="")
        tool, params = file_calls(text)[call]
        return "a.txt", tool, params | ({} if tool == "Grep" else {"file_path": "a.txt"})

    return prepare


def document_case(name, make, tool, **params):
    def prepare(root, scale):
        (root / name).write_text(make(LINES * scale))
        return name, tool, params

    return prepare


def wide(scale):
    return {f"all/f{n}.py": "needle\n" for n in range(FILES * scale)}


def bushy(scale):
    return {f"{n // 100}/{n // 10}/f{n}.py": "needle\n" for n in range(FILES * scale)}


def deep(scale):
    return {"d/" * level + "f.py": "needle\n" for level in range(LEVELS * scale)}


def many_rules(scale):
    files = bushy(scale)
    rules = [f"/{path}" if n % 4 else path.rpartition("/")[2] for n, path in enumerate(files)]
    return files | {".gitignore": "\n".join(rules[::2])}


TREE_CALLS = {
    "Grep": {"pattern": "ne+dle", "output_mode": "count"},
    "Glob": {"pattern": "**/*.py"},
    "LS": {"depth": 50},
}


def tree_case(make, tool):
    def prepare(root, scale):
        for name, text in make(scale).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        return None, tool, TREE_CALLS[tool]

    return prepare


def functions(size):
    return "".join(f"def f{n}(a):\n    return a\n" for n in range(size // 2))


CASES = {f"{c}, {name}": file_case(make, c) for name, make in TEXTS.items() for c in file_calls("")}
CASES |= {
    "outline": document_case("a.py", functions, "Read", file_path="a.py", outline=True),
    "syntax check": document_case(
        "a.py", functions, "Edit", file_path="a.py", old_string="f7(", new_string="g7("
    ),
    "Read, notebook": document_case("a.ipynb", notebook, "Read", file_path="a.ipynb"),
    "NotebookEdit": document_case(
        "a.ipynb", notebook, "NotebookEdit", notebook_path="a.ipynb", cell_id="c7", new_source="x"
    ),
}
for shape in (wide, bushy, deep, many_rules):
    CASES |= {f"{tool}, {shape.__name__} tree": tree_case(shape, tool) for tool in TREE_CALLS}


def used():
    """Processor seconds and peak megabytes, of this process and all below it."""
    pids = [process.pid for process in (psutil.Process(), *psutil.Process().children(True))]
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
    seconds = sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)  # each one's CPU clock
    return seconds, sum(int(text.partition("VmHWM:")[2].split()[0]) for text in statuses) / 1024


def measure(name, scale):
    root = Path(tempfile.mkdtemp())
    seen, tool, params = CASES[name](root, scale)
    try:
        with closing(SystemState(root)) as state:

            def call(tool, **params):
                return ToolRegistry(user_tools=False).get_tool(tool, state).execute(params)

            call("Write", file_path="small/a.txt", content="a")
            call("Grep", pattern="a+", path="small")
            if seen and tool != "Read":
                call("Read", file_path=seen, limit=1)
            Path("/proc/self/clear_refs").write_text("5")  # resets the peak
            before = used()
            result = call(tool, **params)
            assert result.success != ("misses" in name), result.error
            return [after - start for after, start in zip(used(), before, strict=True)]
    finally:
        for path in reversed(list(_entries(root))):
            path.rmdir() if path.is_dir() else path.unlink()


def _entries(root):
    """Parents first. shutil.rmtree recurses, and so cannot remove the deep tree."""
    pending = [root]
    while pending:
        yield (path := pending.pop())
        pending += path.iterdir() if path.is_dir() else ()


def main(words):
    print(f"{'':42}{'CPU ms':>8}{'at 10x':>8}{'ratio':>7}{'MB':>7}{'at 10x':>8}")
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for name in CASES:
            if not words or any(word in name for word in words):
                (cpu, mb), (cpu10, mb10) = (pool.apply(measure, (name, n)) for n in (1, 10))
                figures = (
                    f"{cpu * 1e3:8.0f}{cpu10 * 1e3:8.0f}{cpu10 / cpu:7.1f}{mb:7.1f}{mb10:8.1f}"
                )
                print(f"{name:42}{figures}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
