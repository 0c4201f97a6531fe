"""Checks that Grep finds the same files and lines as ripgrep, in the folders given.

With none, it uses this repository and Python's asyncio package. Needs `rg` on the PATH.
A file in which ripgrep meets a NUL after a match is left out: what it prints of that file depends
on the size of its buffer.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from hintloop import SystemState
from hintloop.tools.grep_tool import GrepTool

PATTERNS = [
    "TODO", "--help", "TODO|FIXME|XXX|HACK", r"\berror\b", r"^import ", r";$", r"^$", r"[ \t]+$",
    r"(def|fn|function) \w+\(", r"^\s*(pub |export |static )+\w+", r"\w+_t\b", r"\w+\.len\(\)",
    r"if\s*\(.*\)\s*\{", r"https?://[^\s)]+", r"\d+\.\d+\.\d+", r"[0-9a-f]{40}", r"^.{120,}$",
    r"\b[A-Z]{2,}_[A-Z_]+\b", r"[^\x00-\x7F]", r"\p{Han}", r"\p{Lu}\p{Ll}+Error", r"(?i)é|ü",
    r"[[:upper:]][[:digit:]]{2}", r"[a-z&&[^aeiou]]{7}", r"colou?r", r'"[^"]*\\n"', r"\x{2500}",
    r"(?x) return \s+ (true|false)  # a comment", r"(?P<name>get|set)[A-Z_]\w*", r"\Aclass\s",
    r"a.*b.*c.*z$", r"\W\D\S\s\d{4}",
]  # fmt: skip
SEARCHES = [{"pattern": pattern} for pattern in PATTERNS] + [
    {"pattern": "copyright", "-i": True},
    {"pattern": r"null|none|undefined", "-i": True},
    {"pattern": "test", "glob": "*.{md,toml,json}"},
    {"pattern": "assert", "glob": "!tests/**"},
    {"pattern": "return", "glob": "**/src/**/*.?s"},
    {"pattern": "self", "type": "py"},
    {"pattern": "deprecated", "-C": 2},
    {"pattern": r"else\s*\{\s*return", "multiline": True},
    {"pattern": r"/\*\*.*?\*/", "multiline": True},
]


def ripgrep(root, search):
    """Each line as (path, number, whether it matches), and the files that proved binary."""
    command = ["rg", "--no-config", "--json", "--hidden", "--no-require-git", "-E", "utf-8"]
    command += ["-i"] * search.get("-i", False) + ["-C", str(search.get("-C", 0))]
    command += ["-U", "--multiline-dotall"] if search.get("multiline") else ["--crlf"]
    command += [f"--{key}={search[key]}" for key in ("glob", "type") if key in search]
    command += ["-g", "!.git", "-e", search["pattern"], "."]
    done = subprocess.run(command, cwd=root, capture_output=True)
    assert done.returncode < 2, done.stderr
    lines, binaries = set(), set()
    for event in map(json.loads, done.stdout.splitlines()):
        if event["type"] in ("match", "context"):
            data = event["data"]
            path = Path(data["path"]["text"]).as_posix()
            breaks = data["lines"].get("text", "").removesuffix("\n").count("\n")
            numbers = range(data["line_number"], data["line_number"] + breaks + 1)
            lines |= {(path, number, event["type"] == "match") for number in numbers}
        elif event["type"] == "end" and event["data"]["binary_offset"] is not None:
            binaries.add(Path(event["data"]["path"]["text"]).as_posix())
    return {line for line in lines if line[0] not in binaries}, binaries


def differences(state, search):
    """How many lines ripgrep finds, and the lines, files and counts on which Grep differs."""

    def grep(mode):
        files = GrepTool(state).search(search | {"output_mode": mode}, 10**7)["files"]
        return [file for file in files if file[0] not in binaries]

    theirs, binaries = ripgrep(state.root, search)
    ours = {(path, *row[:2]) for path, rows in grep("content") for row in rows}
    found = theirs ^ ours
    found |= {line[0] for line in theirs} ^ {path for path, _ in grep("files_with_matches")}
    counted = sum(count for _, count in grep("count"))
    if not search.get("multiline") and counted != sum(line[2] for line in theirs):
        found.add(f"a count of {counted}")
    return len(theirs), sorted(found, key=str)


def main(folders):
    failed = False
    for folder in folders:
        state = SystemState(folder)
        results = [differences(state, search) for search in SEARCHES]
        state.close()
        for search, (_, found) in zip(SEARCHES, results, strict=True):
            if found:
                failed = True
                print(f"  {search}: {len(found)} differences, such as {found[:3]}")
        same, lines = sum(not found for _, found in results), sum(size for size, _ in results)
        print(f"{os.path.basename(folder)}: {same} of {len(SEARCHES)} agree, on {lines:,} lines")
    return failed


if __name__ == "__main__":
    if not shutil.which("rg"):
        sys.exit("This check needs ripgrep (rg) on the PATH.")
    usual = [Path(__file__).parent.parent, Path(sysconfig.get_path("stdlib"), "asyncio")]
    sys.exit(main(sys.argv[1:] or usual))
