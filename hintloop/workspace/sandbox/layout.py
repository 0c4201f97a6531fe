"""What the sandbox can write and see, worked out from the file system as it is now."""

import os
import re
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from hintloop.workspace.patterns import PathPatterns, within
from hintloop.workspace.sandbox import repository, sensitive
from hintloop.workspace.sandbox.finder import Finder
from hintloop.workspace.sandbox.shared_tmp import TMP, SharedTmp, tmp_entry

# A socket that was mounted into a container is not in the kernel's list.
_USUAL_SOCKETS = ("/run/docker.sock", "/run/podman/podman.sock")


@dataclass(frozen=True)
class Access:
    """What the user's settings and rules give the sandbox."""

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
    """Works out the layout, before every command."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._unreadable = Finder(access.unreadable, access.folders)
        self._unwritable = Finder(access.unwritable, access.folders)

    def survey(self, own_folders: Sequence[str], tmp: SharedTmp, *, network: bool) -> Layout:
        folders = self._access.folders
        data = [path for folder in folders for path in repository.data_folders(folder)]
        writable = tuple(dict.fromkeys([*folders, *self._access.writable, *data, *own_folders]))
        guarded = tuple(path for path in sensitive.guarded_paths(folders) if within(path, writable))
        private = tuple(
            path
            for path in sensitive.private_paths()
            if path not in writable and os.access(path, os.F_OK)
        )
        frozen, denied = tuple(self._unwritable.find()), tuple(self._unreadable.find())
        tmp.show(path for path in writable if path != tmp_entry(path))
        served = _sockets(writable, tmp.shown)
        mounted = (*writable, *guarded, *frozen, *private, *denied, *tmp.shown, *served)
        identities = tuple((path, _inode(path)) for path in mounted)
        return Layout(
            writable, guarded, frozen, private, denied, network, tmp.shown, served, identities
        )


def _sockets(writable: Sequence[str], shown: Sequence[str]) -> tuple[str, ...]:
    """A read-only mount does not stop a connection to Docker, D-Bus or an agent for keys."""
    named = {*_USUAL_SOCKETS, os.environ.get("SSH_AUTH_SOCK", "")}
    with suppress(OSError), open("/proc/net/unix", "rb") as listing:
        named.update(re.findall(r" (/.*)", os.fsdecode(listing.read())))
    found = set()
    for path in named:
        with suppress(OSError):
            if stat.S_ISSOCK(os.stat(path).st_mode):
                found.add(os.path.realpath(path))
    visible = (path for path in found if within(path, shown) or not within(path, [TMP, "/dev"]))
    return tuple(sorted(path for path in visible if not within(path, writable)))


def _inode(path: str) -> int:
    """0 if there is nothing."""
    try:
        return os.lstat(path).st_ino
    except OSError:
        return 0
