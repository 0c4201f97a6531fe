"""Grep: first which files match, on every core, and then the lines of the first few."""

from __future__ import annotations

import os
import stat
from itertools import islice

from ..call import Call, Refusal
from ..globs import GlobSet
from ..ignore import Hidden
from ..walk import walk
from .crew import Crew
from .names import path_order, refuse_hidden

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .job import Task

_LARGE_TREE = 300  # entries, from which other processes are started at once


def run(
    call: Call,
    path: str,
    query: dict[str, Any],
    outright: list[str],
    lines: dict[str, int] | None,
    skip: int,
    most: int,
    seconds: float,
) -> dict[str, Any]:
    """`files` holds pairs: a path below `root`, and its count or, given `lines`, its rows.

    `outright` has the paths that the globs spell out. They are searched even if ignored.
    """
    refuse_hidden(path, query["hidden"])
    mode = os.stat(path).st_mode
    if not (named := stat.S_ISREG(mode)) and not stat.S_ISDIR(mode):
        raise Refusal(f"{path} is neither a regular file nor a folder.", "not_file")
    root, name = os.path.split(path) if named else (path, "")
    tasks: list[Task] = [("", [name])] if named else _first_tasks(root, outright, query)
    starts = [folder for folder, names in tasks if names is None]
    with Crew(call, {**query, "root": root, "named": named, "starts": starts}, seconds) as crew:
        if named and lines:
            found = [name]
        else:
            crew.search(tasks, large=not named and not query["globs"] and _is_large(root, query))
            found = sorted(crew.counts, key=path_order)
        if lines:
            shown = crew.show(paths=found[: skip + most], most=skip + most, **lines)
            files = _without_first(shown, skip)
        else:
            files = [(file, crew.counts[file]) for file in found[skip : skip + most]]
    return {
        "root": root,
        "files": files,
        "file_count": len(shown if named and lines else found),
        "line_count": sum(crew.counts.values()),
        "slow": sorted(crew.slow),
        "unreadable": sorted(crew.unreadable)[:3],
        "unreadable_count": len(crew.unreadable),
        "unfinished": bool(crew.pending),
    }


def _first_tasks(root: str, outright: list[str], query: dict[str, Any]) -> list[Task]:
    tasks: list[Task] = [("", None)]
    real, hidden = os.path.realpath(root), Hidden(query["hidden"])
    globs, types = GlobSet.parse(query["globs"]), GlobSet.parse(query["types"])
    for relative in outright:
        path, (folder, slash, name) = os.path.join(root, relative), relative.rpartition("/")
        # A link could lead out of the folder that was approved.
        direct = os.path.realpath(path) == os.path.join(real, *relative.split("/"))
        if not direct or hidden.covers(path):
            continue
        wanted = globs.at(os.path.dirname(path)).chosen([name])
        if os.path.isdir(path) and globs.at(path):
            tasks.append((f"{relative}/", None))
        elif os.path.isfile(path) and (types.chosen(wanted) if types else wanted):
            tasks.append((folder + slash, [name]))
    return tasks


def _is_large(root: str, query: dict[str, Any]) -> bool:
    return any(islice(walk(root, project=query["project"]), _LARGE_TREE, None))


def _without_first(files: list[Any], skip: int) -> list[Any]:
    kept = []
    for path, rows in files:
        if skip < (size := len(rows) if rows else 1):
            kept.append((path, rows and rows[skip:]))
        skip = max(0, skip - size)
    return kept
