"""The project's files as the workspace's worker shows them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hintloop.checkpoints.limits import Limits
from hintloop.messages import Json
from hintloop.workspace import Workspace

_BATCH_PATHS, _BATCH_BYTES = 500, 2 * 1024 * 1024
_MANY = 2000


class Sight(NamedTuple):
    """What is at a path now. The times are by the workspace's clock."""

    state: str
    inode: int = 0
    born: int = 0
    changed: int = 0


class Step(NamedTuple):
    path: str
    expected: str
    wanted: str


def within(path: str, folders: Iterable[str]) -> bool:
    return any((path + os.sep).startswith(f.rstrip(os.sep) + os.sep) for f in folders)


@dataclass(frozen=True)
class Tree:
    workspace: Workspace
    roots: list[str]
    skip: list[str]  # hintloop's own folder, which may lie inside the project
    limits: Limits

    def scan(self, known: dict[str, int]) -> Json:
        limits = {
            "file": self.limits.file_bytes,
            "entries": self.limits.tree_entries,
            "bytes": self.limits.tree_bytes,
            "seconds": self.limits.scan_seconds,
        }
        return self.workspace.request(
            "listing.scan", roots=self.roots, skip=self.skip, known=known, limits=limits
        )

    def locate(self, path: str) -> list[str]:
        return list(self.workspace.request("capture.locate", path=path)["paths"])

    def read(self, paths: Sequence[str], *, dated: bool) -> Iterator[tuple[str, Sight, bytes]]:
        # Compressing a whole project would double the wait for its first command.
        done, level = 0, 1 if len(paths) < _MANY else 0
        while batch := paths[done : done + _BATCH_PATHS]:
            reply, start = self._request("capture.read", paths=batch, dated=dated, level=level), 0
            for path, (state, length, *facts) in zip(batch, reply["entries"], strict=False):
                yield path, Sight(state, *facts), reply["data"][start : start + length]
                start += length
                done += 1

    def restore(self, steps: Iterable[tuple[Step, bytes]]) -> Iterator[tuple[Step, str]]:
        """Takes each step, with the content that it needs, and gives its outcome."""
        rest = iter(steps)
        while True:
            batch, size = [], 0
            for step, content in rest:
                batch.append((step, content))
                if (size := size + len(content)) > _BATCH_BYTES or len(batch) == _BATCH_PATHS:
                    break
            if not batch:
                return
            reply = self._request(
                "restore.apply",
                steps=[(*step, len(content)) for step, content in batch],
                data=b"".join(content for _, content in batch),
            )
            yield from zip((step for step, _ in batch), reply["outcomes"], strict=True)

    def _request(self, op: str, **body: Any) -> Json:
        return self.workspace.request(
            op, roots=self.roots, skip=self.skip, largest=self.limits.file_bytes, **body
        )
