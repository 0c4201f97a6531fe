"""One SQLite file for each project: contents by digest, an index of the tree, and the changes."""

import os
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hintloop.errors import WorkspaceError
from hintloop.runtime import current_token

# Paths are blobs, since a name need not be valid text. `worker.checkpoint_read` defines states.
_SCHEMA = """
PRAGMA synchronous = OFF;
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS contents (digest TEXT PRIMARY KEY, data BLOB);
CREATE TABLE IF NOT EXISTS folders (path BLOB PRIMARY KEY, digest INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS files (
    folder BLOB, name BLOB, state TEXT, signature INTEGER, inode INTEGER, pinned INTEGER,
    PRIMARY KEY (folder, name)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS pinned_files ON files (folder) WHERE pinned;
CREATE TABLE IF NOT EXISTS calls (
    id TEXT PRIMARY KEY, run TEXT, scope TEXT, is_edit INTEGER, started INTEGER, seen INTEGER
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS runs (id TEXT PRIMARY KEY, time REAL, status TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT, path BLOB, before TEXT, after TEXT,
    conflict TEXT, edited INTEGER, skipped INTEGER DEFAULT 0
);
CREATE INDEX IF NOT EXISTS changes_of_run ON changes (run, path);
CREATE TABLE IF NOT EXISTS cleanups (time REAL, size INTEGER);
PRAGMA user_version = 1;
COMMIT;
"""
_WAIT_SECONDS = 120  # another agent may be taking the project's first checkpoint


class LostContent(sqlite3.DatabaseError):
    """A saved copy is missing or damaged."""


def packed(path: str) -> bytes:
    return path.encode("utf-8", "surrogatepass")


def unpacked(path: bytes) -> str:
    return path.decode("utf-8", "surrogatepass")


class Store:
    """For one thread at a time. With no `path`, it is private and leaves nothing, come what may."""

    def __init__(self, path: Path | None, wait: float = _WAIT_SECONDS) -> None:
        self.path, self._wait = path, wait
        if path:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            if not path.exists():  # closing any handle on it would drop this process's locks
                with suppress(FileExistsError):
                    path.touch(0o600, exist_ok=False)
        self.db = sqlite3.connect(path or "", 0.05, isolation_level=None, check_same_thread=False)
        self.sql = self.db.execute

    def _prepare(self) -> None:
        if not self.number("PRAGMA user_version"):
            self.db.executescript(_SCHEMA)
        self.sql("PRAGMA synchronous = NORMAL")
        self.sql("PRAGMA journal_size_limit = 4000000")

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """All or nothing. Writers, in any process, take turns."""
        deadline, token = time.monotonic() + self._wait, current_token.get()
        while not self.db.in_transaction:
            try:
                self._prepare()
                self.sql("BEGIN IMMEDIATE" if write else "BEGIN")
            except sqlite3.OperationalError as error:
                self.db.rollback()
                busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                if not busy or time.monotonic() > deadline:
                    raise
                if token and token.cancelled:
                    raise WorkspaceError("Cancelled.", "cancelled") from None
                time.sleep(0.002)
        with self.db:
            yield

    def number(self, query: str, *values: object) -> int:
        return int(self.sql(query, values).fetchone()[0] or 0)

    @property
    def size(self) -> int:
        pages = self.number("PRAGMA page_count") - self.number("PRAGMA freelist_count")
        return pages * self.number("PRAGMA page_size")

    def content(self, state: str) -> bytes:
        """In zlib's form, as the worker sends and takes it. Empty for a state with no content."""
        if state[:1] not in ("f", "l"):
            return b""
        row = self.sql("SELECT data FROM contents WHERE digest = ?", (state[5:],)).fetchone()
        if not row:
            raise LostContent("a saved copy is missing")
        return bytes(row[0])

    def plain(self, state: str) -> bytes:
        """The content itself, checked."""
        try:
            return zlib.decompress(data) if (data := self.content(state)) else b""
        except zlib.error:
            raise LostContent("a saved copy is damaged") from None

    def close(self) -> None:
        self.db.close()


def is_damage(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def delete(path: Path) -> None:
    for file in path.parent.glob(f"{path.stem}.*"):
        with suppress(OSError):
            os.unlink(file)
