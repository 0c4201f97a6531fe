"""What the sandbox can write and see, worked out from the file system as it is now."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from hintloop.workspace.patterns import PathPatterns, within
from hintloop.workspace.sandbox import repository, sensitive
from hintloop.workspace.sandbox.finder import Finder
from hintloop.workspace.sandbox.surroundings import SharedTmp, sockets, tmp_entry


@dataclass(frozen=True)
class Wishes:
    folders: Sequence[str]  # the project's
    writable: Sequence[str]  # besides those
    unreadable: PathPatterns
    unwritable: PathPatterns


@dataclass(frozen=True)
class Layout:
    """Real paths. A worker stays only as long as this stays equal."""

    writable: tuple[str, ...]
    guarded: tuple[str, ...]  # read-only; some may be missing, or links
    frozen: tuple[str, ...]  # read-only by a rule
    private: tuple[str, ...]  # hidden
    denied: tuple[str, ...]  # hidden by a rule
    network: bool
    shown: tuple[str, ...] = ()  # entries of the real /tmp
    sockets: tuple[str, ...] = ()  # hidden
    # A mount holds on to one file, and is lost when that is replaced from outside.
    identities: tuple[tuple[str, int], ...] = ()


class Surveyor:
    def __init__(self, wishes: Wishes) -> None:
        self._wishes = wishes
        self._unreadable = Finder(wishes.unreadable, wishes.folders)
        self._unwritable = Finder(wishes.unwritable, wishes.folders)

    def survey(self, own_folders: Sequence[str], tmp: SharedTmp, *, network: bool) -> Layout:
        folders = self._wishes.folders
        data = [path for folder in folders for path in repository.data_folders(folder)]
        writable = tuple(dict.fromkeys([*folders, *self._wishes.writable, *data, *own_folders]))
        guarded = tuple(path for path in sensitive.guarded_paths(folders) if within(path, writable))
        private = tuple(
            path
            for path in sensitive.private_paths()
            if path not in writable and os.access(path, os.F_OK)
        )
        frozen, denied = tuple(self._unwritable.find()), tuple(self._unreadable.find())
        tmp.show(path for path in writable if path != tmp_entry(path))
        served = sockets(writable, tmp.shown)
        mounted = (*writable, *guarded, *frozen, *private, *denied, *tmp.shown, *served)
        identities = tuple((path, identity(path)) for path in mounted)
        return Layout(
            writable, guarded, frozen, private, denied, network, tmp.shown, served, identities
        )


def identity(path: str) -> int:
    """The inode, or 0 if there is nothing."""
    try:
        return os.lstat(path).st_ino
    except OSError:
        return 0
