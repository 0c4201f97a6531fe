"""What a Linux sandbox must know of the machine around it: /tmp, and services' sockets."""

import os
import re
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress

from hintloop.workspace.patterns import within

TMP = "/tmp"
_IN_TMP = re.compile(r"(?<![\w./-])/tmp/(?!hintloop-\w{8}\b(?!-))[\w@+-][\w.@+-]*(?<!\.)")
_MAX_SHOWN = 200
# A socket that was mounted into a container is not in the kernel's list.
_USUAL_SOCKETS = ("/run/docker.sock", "/run/podman/podman.sock")


def tmp_entry(path: str) -> str | None:
    """The entry of /tmp that holds a path."""
    return match[0] if (match := re.match(f"{TMP}/[^/]+", path)) else None


class SharedTmp:
    """The sandbox has a /tmp of its own. An entry of the real one shows there once it is named."""

    def __init__(self, private: str) -> None:
        self.private = private
        self.shown: tuple[str, ...] = ()

    def show(self, paths: Iterable[str]) -> list[str]:
        """Returns the entries that are new."""
        entries = dict.fromkeys(filter(None, map(tmp_entry, paths)))
        new = [entry for entry in entries if entry not in self.shown and self._can_show(entry)]
        new = new[: max(0, _MAX_SHOWN - len(self.shown))]
        self.shown += tuple(new)
        return new

    def show_named(self, text: str) -> list[str]:
        return self.show(_IN_TMP.findall(text))

    def _can_show(self, entry: str) -> bool:
        own = os.path.lexists(self.private + entry.removeprefix(TMP))
        plain = os.path.isdir(entry) or os.path.isfile(entry)
        return plain and not own and not os.path.islink(entry)


def sockets(writable: Sequence[str], shown: Sequence[str]) -> tuple[str, ...]:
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
