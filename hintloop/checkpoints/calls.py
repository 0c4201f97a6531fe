"""The calls in progress in a project, in any process. A change belongs to whichever are open."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hintloop.checkpoints.index import Difference
from hintloop.checkpoints.record import Change
from hintloop.checkpoints.store import Store
from hintloop.workspace.patterns import within

if TYPE_CHECKING:
    from filelock import BaseFileLock


@dataclass(frozen=True)
class OpenCall:
    id: str
    run: str
    scope: list[str]  # an edit's paths, or a command's folders
    is_edit: bool
    started: int  # by the workspace's clock
    seen: int  # when it was last known to be running
    alive: bool

    def covers(self, path: str) -> bool:
        return path in self.scope if self.is_edit else within(path, self.scope)

    def doubt(self, difference: Difference) -> str:
        """Why taking this change back might lose someone's work, if it might."""
        now = difference.now
        if not self.alive and now.changed > self.seen:
            return "crash"
        older = now.state[:1] in ("f", "l") and now.born < self.started
        return "moved" if older and not difference.copied else ""


def claims(calls: list[OpenCall], difference: Difference) -> dict[str, Change]:
    """The runs that a difference belongs to, each with the change to record."""
    path, before, now, _ = difference
    near = [call for call in calls if call.covers(path)]
    near = [call for call in near if call.is_edit and call.alive] or near
    shared = "shared" if len({call.run for call in near}) > 1 else ""
    return {
        call.run: Change(path, before, now.state, shared or call.doubt(difference), call.is_edit)
        for call in near
    }


class Calls:
    """A call holds a file lock while it runs, so others can tell when its process has died."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._held: dict[str, BaseFileLock | None] = {}

    def all(self) -> list[OpenCall]:
        rows = self._store.sql("SELECT * FROM calls").fetchall()
        return [
            OpenCall(id, run, json.loads(scope), is_edit, started, seen, self._alive(id))
            for id, run, scope, is_edit, started, seen in rows
        ]

    def open(self, id: str, run: str, scope: list[str], is_edit: bool, now: int) -> None:
        if lock := self._lock(id):
            lock.acquire(blocking=False)
        self._held[id] = lock
        row = (id, run, json.dumps(scope), is_edit, now, now)
        self._store.sql("INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?)", row)

    def beat(self, id: str, seconds: float) -> None:
        query = "UPDATE calls SET seen = started + ? WHERE id = ?"
        self._store.sql(query, (int(seconds * 1e9), id))

    def close(self, id: str) -> None:
        self._store.sql("DELETE FROM calls WHERE id = ?", (id,))

    def release(self, id: str) -> None:
        """From now on, the call counts as cut short if it is still in the store."""
        if lock := self._held.pop(id, None):
            _free(lock)

    def _alive(self, id: str) -> bool:
        if id in self._held or not (lock := self._lock(id)):
            return id in self._held
        try:
            lock.acquire(blocking=False)
        except TimeoutError:
            return True
        _free(lock)
        return False

    def _lock(self, id: str) -> "BaseFileLock | None":
        if not self._store.path:
            return None
        from filelock import FileLock

        return FileLock(self._store.path.with_suffix(f".{id}"), mode=0o600, thread_local=False)


def _free(lock: "BaseFileLock") -> None:
    lock.release()
    with suppress(OSError):
        os.unlink(lock.lock_file)
