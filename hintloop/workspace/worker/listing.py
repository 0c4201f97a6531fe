"""Finds the folders that differ from a checkpoint, by `stat` alone. It keeps no state."""

from __future__ import annotations

import os
import time
from itertools import islice
from stat import S_ISDIR
from zlib import crc32

from .call import Call, Refusal
from .ignore import Ignore
from .stamps import clock, settled, signature
from .walk import is_link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # A name, its signature, its status and why its content is left out, if it is.
    Row = tuple[str, int, os.stat_result, str]

REPOSITORIES = frozenset((".git", ".hg", ".svn", ".jj"))
CACHES = frozenset(("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"))
_INSTALLED = frozenset(("node_modules", ".venv", ".tox", ".nox"))
_SPECIAL = REPOSITORIES | CACHES | _INSTALLED
_IGNORE_FILES = (".gitignore",)  # `.ignore` often names files that are under version control


def scan(
    call: Call,
    roots: list[str],
    skip: list[str],
    data: bytes,
    digests: list[int],
    limits: dict[str, int],
) -> dict[str, Any]:
    """Lists, parents first, each folder whose digest is not the known one.

    `data` has the known folders' paths, parted by NULs. A digest of 0 matches nothing. `gone` has
    the known folders that were not reached, and says whether each still exists.
    """
    now, survey = clock(), _Survey(skip, limits)
    known = dict(zip(data.decode("utf-8", "surrogatepass").split("\0"), digests))
    listings = []
    pending = [(root, Ignore.at(root, root, _IGNORE_FILES), False) for root in roots]
    reached = set()
    while pending:
        if call.cancelled:
            raise Refusal("Cancelled.", "cancelled")
        folder, rules, unread = pending.pop()
        if folder in reached:
            continue
        try:
            entries = survey.entries(folder)
            rules = rules.read(folder, entries) if unread else rules
            rows, inner = survey.rows(entries, rules)
        except OSError:
            continue
        reached.add(folder)
        pending += [(entry.path, rules.enter(entry.name), True) for entry in inner]
        names = crc32("/".join(entries).encode("utf-8", "surrogatepass"))
        digest = hash((names, *[row[1] for row in rows]))
        if digest != known.get(folder):
            listed = [_listed(row, now) for row in rows]
            listings.append([folder, digest if all(row[2] for row in listed) else 0, listed])
    gone = {folder: not _vanished(folder) for folder in known if folder not in reached}
    return {"now": now, "listings": listings, "gone": gone}


def _listed(row: Row, now: int) -> tuple[str, int, bool, bool, str]:
    name, stamp, status, reason = row
    is_folder = S_ISDIR(status.st_mode)
    return name, stamp, is_folder or settled(status, now), is_folder, reason


def _vanished(folder: str) -> bool:
    try:
        return not S_ISDIR(os.lstat(folder).st_mode) or os.path.realpath(folder) != folder
    except OSError as error:
        return isinstance(error, (FileNotFoundError, NotADirectoryError))


class _Survey:
    """Reads folders, and gives up as soon as they pass a limit."""

    def __init__(self, skip: list[str], limits: dict[str, int]) -> None:
        self._skip, self._limits = [os.path.split(path) for path in skip], limits
        self._entries, self._bytes = limits["entries"], limits["bytes"]
        self._deadline = time.monotonic() + limits["seconds"]

    def entries(self, folder: str) -> dict[str, os.DirEntry[str]]:
        with os.scandir(folder) as listing:
            entries = {entry.name: entry for entry in islice(listing, self._entries + 1)}
        self._entries -= len(entries)
        if self._entries < 0:
            raise Refusal(f"it has over {self._limits['entries']:,} files and folders", "huge")
        if time.monotonic() > self._deadline:
            raise Refusal(f"listing it takes over {self._limits['seconds']} s", "huge")
        for name in CACHES.intersection(entries):
            del entries[name]
        for parent, name in self._skip:
            if parent == folder:
                entries.pop(name, None)
        return entries

    def rows(
        self, entries: dict[str, os.DirEntry[str]], rules: Ignore
    ) -> tuple[list[Row], list[os.DirEntry[str]]]:
        """A row for each entry, and the subfolders to go into."""
        suspects = set(_SPECIAL.intersection(entries))
        for _, globs in rules.layers:
            for names in globs.names:
                suspects.update(filter(names.fits, entries))
        rows: list[Row] = []
        inner, largest = [], self._limits["file"]
        for name, entry in entries.items():
            try:
                status = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            is_folder = S_ISDIR(status.st_mode)
            if name in suspects and (row := _left_out(entry, status, is_folder, rules)):
                rows.append(row)
            elif is_folder and not is_link(entry):
                inner.append(entry)
                rows.append((name, hash((status.st_mode, status.st_ino)), status, ""))
            else:
                rows.append((name, signature(status), status, ""))
                if status.st_size <= largest:
                    self._bytes -= status.st_size
        if self._bytes < 0:
            raise Refusal(f"it holds over {self._limits['bytes'] >> 20:,} MB", "huge")
        return rows, inner


def _left_out(
    entry: os.DirEntry[str], status: os.stat_result, is_folder: bool, rules: Ignore
) -> Row | None:
    name = entry.name
    if name in REPOSITORIES:
        try:  # the reflog moves with each commit or checkout, and not with `git status`
            stamp = signature(os.stat(os.path.join(entry.path, "logs", "HEAD")))
        except OSError:
            stamp = 1
        return name, stamp, status, "repository"
    if (is_folder and name in _INSTALLED) or rules.ignores(name, is_folder):
        return name, hash((signature(status), 1)), status, "ignored"
    return None
