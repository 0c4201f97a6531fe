"""Grep: first which files match, on every core, and then the lines of the first few."""

from __future__ import annotations

import os
import stat
from itertools import islice

from ..call import Call, Refusal
from ..walk import walk
from .crew import Crew
from .names import refuse_hidden

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LARGE_TREE = 300  # entries, from which other processes are started at once


def run(
    call: Call,
    path: str,
    query: dict[str, Any],
    lines: dict[str, int] | None,
    skip: int,
    most: int,
    seconds: float,
) -> dict[str, Any]:
    """`files` holds pairs: a path below `root`, and its count or, given `lines`, its rows."""
    refuse_hidden(path, query["hidden"])
    mode = os.stat(path).st_mode
    if not (named := stat.S_ISREG(mode)) and not stat.S_ISDIR(mode):
        raise Refusal(f"{path} is neither a regular file nor a folder.", "not_file")
    root, name = os.path.split(path) if named else (path, "")
    with Crew(call, {**query, "root": root, "named": named}, seconds, skip + most) as crew:
        if named and lines:
            found = [name]
        else:
            large = not named and _is_large(root, query)
            crew.search([("", [name] if named else None)], large)
            found = crew.first()
        if lines:
            shown = crew.show(paths=found, most=skip + most, **lines)
            files = _without_first(shown, skip)
        else:
            files = [(file, crew.counts[file]) for file in found[skip:]]
    return {
        "root": root,
        "files": files,
        "file_count": len(shown) if named and lines else crew.file_count,
        "line_count": crew.line_count,
        "slow": sorted(crew.slow),
        "unreadable": sorted(crew.unreadable)[:3],
        "unreadable_count": len(crew.unreadable),
        "unfinished": bool(crew.pending),
    }


def _is_large(root: str, query: dict[str, Any]) -> bool:
    return any(islice(walk(root, project=query["project"]), _LARGE_TREE, None))


def _without_first(files: list[Any], skip: int) -> list[Any]:
    kept = []
    for path, rows in files:
        if skip < (size := len(rows) if rows else 1):
            kept.append((path, rows and rows[skip:]))
        skip = max(0, skip - size)
    return kept
