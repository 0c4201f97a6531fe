"""Keeps conversations in SQLite: `CodingAgent(store=SqliteStore("agents.db"))`."""

import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from hintloop import ConversationError

Record = dict[str, Any]

SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS records (n INTEGER PRIMARY KEY, id TEXT, at REAL, record TEXT);
CREATE INDEX IF NOT EXISTS by_conversation ON records (id, n);
"""
FIRST_AND_LATEST = """
SELECT record, latest FROM records
JOIN (SELECT min(n) AS first, max(at) AS latest FROM records GROUP BY id) ON n = first
"""


class SqliteStore:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.path.touch(0o600)
        with closing(self.connect()) as db:
            db.executescript(SCHEMA)

    def connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path, check_same_thread=False)

    def open(self, conversation_id: str) -> "SqliteLog":
        # A database server would use a lock of its own, such as PostgreSQL's advisory locks.
        lock = FileLock(f"{self.path}.{conversation_id.encode().hex()}.lock", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise ConversationError(f"{conversation_id} is open in another agent.") from None
        return SqliteLog(self.connect(), conversation_id, lock)

    def read(self, conversation_id: str) -> list[Record]:
        with closing(self.connect()) as db:
            rows = db.execute(
                "SELECT record FROM records WHERE id = ? ORDER BY n", [conversation_id]
            )
            if records := [json.loads(record) for (record,) in rows]:
                return records
        raise ConversationError(f"There is no conversation {conversation_id}.")

    def list(self) -> Iterator[tuple[Record, float]]:
        with closing(self.connect()) as db:
            yield from ((json.loads(first), at) for first, at in db.execute(FIRST_AND_LATEST))

    def delete(self, conversation_id: str) -> None:
        with closing(self.open(conversation_id)) as log, log.db:
            if not log.db.execute("DELETE FROM records WHERE id = ?", [conversation_id]).rowcount:
                raise ConversationError(f"There is no conversation {conversation_id}.")


class SqliteLog:
    def __init__(self, db: sqlite3.Connection, conversation_id: str, lock: FileLock) -> None:
        self.db, self.id, self.lock = db, conversation_id, lock
        db.execute("PRAGMA synchronous = NORMAL")

    def append(self, records: Sequence[Record]) -> None:
        rows = [(self.id, time.time(), json.dumps(record)) for record in records]
        with self.db:
            self.db.executemany("INSERT INTO records (id, at, record) VALUES (?, ?, ?)", rows)

    def sync(self) -> None:
        self.db.execute("PRAGMA wal_checkpoint")

    def close(self) -> None:
        self.db.close()
        self.lock.release()
