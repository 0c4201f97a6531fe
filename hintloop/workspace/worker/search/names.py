"""Glob and LS. Neither opens a file or backtracks, so they run on the request's own thread."""

from __future__ import annotations

import os
from time import monotonic

from ..call import Call, Refusal
from ..globs import GlobSet
from ..ignore import Hidden
from ..walk import Folder, is_link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ..walk import Entry


def path_order(path: str) -> str:
    """A sort key that keeps a folder's contents together."""
    return path.replace(os.sep, "\0").replace("/", "\0")


def refuse_hidden(path: str, hidden: list[str]) -> None:
    if Hidden(hidden).covers(path):
        raise Refusal(f"A permission rule denies reading {path}.", "hidden")


def _require_folder(path: str, hidden: list[str]) -> None:
    refuse_hidden(path, hidden)
    if os.path.isfile(path):
        raise Refusal(f"{path} is a file. Give a folder, or use Read.", "not_folder")
    os.scandir(path).close()


def _check(call: Call) -> None:
    if call.cancelled:
        raise Refusal("Cancelled.", "cancelled")


def glob(
    call: Call,
    path: str,
    target: str,
    bases: dict[str, list[str]],
    exclude: list[str],
    spared: list[str],
    project: str,
    hidden: list[str],
    most: int,
    seconds: float,
) -> dict[str, Any]:
    """`bases` maps each path that was spelt out to the patterns below it, or to "" for itself.

    All must lie in `target`, which is what was approved. Past `most`, the shallowest are kept.
    """
    if any(base.startswith(path) for base in bases):
        _require_folder(path, hidden)
    refuse_hidden(target, hidden)
    found: set[str] = set()
    outside, dropped = [], 0
    deadline, excluded = monotonic() + seconds, GlobSet.parse(exclude)
    approved = os.path.join(os.path.realpath(target), "")
    for base, patterns in bases.items():
        if not os.path.lexists(base) or Hidden(hidden).covers(base):
            continue
        folder = base if os.path.isdir(base) else os.path.dirname(base)
        if base != target and not os.path.join(os.path.realpath(folder), "").startswith(approved):
            outside.append(folder)
        elif folder != base:
            found.update([base] if "" in patterns else [])
        else:
            top, wanted = Folder.at(base, project, hidden), [p or "/*" for p in patterns]
            for paths in _matches(top, wanted, excluded.at(base), spared):
                _check(call)
                found.update(paths)
                if len(found) > 2 * most and len(bases) == 1:  # with more, a path can come twice
                    dropped, found = dropped + len(found) - most, _shallowest(found, most)
                if monotonic() > deadline:
                    break
    return {
        "paths": sorted(_shallowest(found, most), key=path_order),
        "count": len(found) + dropped,
        "outside": outside,
        "unfinished": monotonic() > deadline,
    }


def _shallowest(paths: set[str], most: int) -> set[str]:
    return set(sorted(paths, key=lambda path: (path.count(os.sep), path))[:most])


def _matches(
    top: Folder, patterns: list[str], excluded: GlobSet, spared: list[str]
) -> Iterator[list[str]]:
    """What matches in each folder. Only a pattern that ends in a slash matches folders."""
    for_folders = GlobSet.parse(pattern for pattern in patterns if pattern.endswith("/"))
    pending = [(top, GlobSet.parse(patterns), for_folders, excluded)]
    while pending:
        folder, globs, for_folders, excluded = pending.pop()
        try:
            folders, others = folder.scan(spared)
        except OSError:
            continue
        prefix = os.path.join(folder.path, "")
        names = globs.chosen([entry.name for entry in others])
        if excluded:
            names = [name for name in names if not excluded.verdict(name, False)]
            folders = [entry for entry in folders if not excluded.verdict(entry.name, True)]
        for entry in folders:
            name = entry.name
            if for_folders and for_folders.verdict(name, True):
                names.append(name + os.sep)
            if inner := globs.enter(name):
                below = (inner, for_folders.enter(name), excluded.enter(name))
                pending.append((folder.child(name, spared), *below))
        yield [prefix + name for name in names]


def tree(
    call: Call, path: str, depth: int, most: int, ignore: list[str], project: str, hidden: list[str]
) -> dict[str, Any]:
    """Up to `most` entries, a level at a time, shared evenly among the folders of the last.

    A folder has `entries` and `more` if it was opened, or `error` if it could not be.
    """
    _require_folder(path, hidden)
    top: dict[str, Any] = {"entries": [], "more": 0}
    level = [(top, Folder.at(path, project, hidden), GlobSet.parse(ignore).at(path))]
    while level and depth and len(level) <= most:
        listings = [_listing(call, *place) for place in level]
        quota = _quota([len(folders) + len(others) for folders, others in listings], most)
        below = []
        for (node, folder, globs), (folders, others) in zip(level, listings):
            # Neither kind crowds the other out.
            shown = folders[: max(quota - len(others), (quota + 1) // 2)]
            nodes = [{"name": entry.name, "folder": True} for entry in shown]
            for inner, entry in zip(nodes, shown):
                below.append((inner, folder.child(entry.name), globs.enter(entry.name)))
            node["entries"] = nodes + [_leaf(entry) for entry in others[: quota - len(shown)]]
            node["more"] = len(folders) + len(others) - len(node["entries"])
            most -= len(node["entries"])
        level, depth = below, depth - 1
    return {"tree": top, "too_deep": bool(level and depth)}


def _listing(
    call: Call, node: dict[str, Any], folder: Folder, globs: GlobSet
) -> tuple[list[Entry], list[Entry]]:
    _check(call)
    try:
        folders, others = folder.scan()
    except OSError as error:
        node["error"] = error.strerror
        return [], []

    def kept(entries: list[Entry], is_folder: bool) -> list[Entry]:
        wanted = (entry for entry in entries if not globs.verdict(entry.name, is_folder))
        return sorted(wanted, key=lambda entry: entry.name)

    return kept(folders, True), kept(others, False)


def _quota(sizes: list[int], room: int) -> int:
    """The most that each may have, so that all fit in `room`."""
    for done, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - done)):
            return share
        room -= size
    return max(sizes)


def _leaf(entry: Entry) -> dict[str, Any]:
    return {"name": entry.name, "link": os.readlink(entry.path) if is_link(entry) else None}
