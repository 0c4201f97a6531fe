"""A layout as bubblewrap's arguments."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from hintloop.workspace.patterns import within
from hintloop.workspace.sandbox.layout import Layout

# Without --cap-drop, root could undo the mounts. There is no --die-with-parent, which would
# follow the thread that started the worker, and no --new-session, since the host has made one.
ISOLATION = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    *("--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", "--as-pid-1"),
)
# As process 1 it reaps orphans, and its end, right after the worker's, ends every process.
INIT = ("/bin/sh", "-c", '"$@"; exit $?', "sandbox")
TMP = "/tmp"
_MAX_TMP_ENTRIES = 32

Mount = tuple[str, Sequence[str]]  # where, and the arguments that put it there


def command(
    program: str, layout: Layout, worker: Sequence[str], private_tmp: str, needed: Sequence[str]
) -> list[str]:
    """`needed` are paths that must stay visible even if they are under /tmp."""
    mounts: list[Mount] = [*_tmp(layout, private_tmp, needed), *_project(layout)]
    hidden = [*layout.private, *layout.denied]
    mounts += [(path, ("--ro-bind", os.devnull, path)) for path in _sockets(layout, mounts)]
    sealed = []
    for path in dict.fromkeys(hidden):
        if not os.path.isdir(path):
            mounts.append((path, ("--ro-bind", os.devnull, path)))
            continue
        # Git takes the files of an empty folder for deleted, but not those of a closed one.
        leads_on = any(within(folder, [path]) for folder in layout.writable)
        mode = "0111" if leads_on else "0000" if path in layout.denied else "0555"
        mounts.append((path, ("--perms", mode, "--tmpfs", path)))
        sealed += ["--remount-ro", path]
    arguments = [program, *ISOLATION, *_capabilities(layout)]
    for path, mount in sorted(mounts, key=lambda mount: len(Path(mount[0]).parts)):
        covers = [folder for folder in hidden if folder != path and within(path, [folder])]
        if all(_reopened(path, cover, layout) for cover in covers):
            arguments += mount
        elif path in sealed:
            del sealed[sealed.index(path) - 1 : sealed.index(path) + 1]
    offline = () if layout.network else ("--unshare-net",)
    return [*arguments, *sealed, *offline, "--chdir", "/", "--", *INIT, *worker]


def _reopened(path: str, cover: str, layout: Layout) -> bool:
    """Whether a path below a hidden folder is in a writable one there, such as the caches."""
    return within(path, [folder for folder in layout.writable if within(folder, [cover])])


def _project(layout: Layout) -> Iterator[Mount]:
    fixed = [p for p in layout.guarded if os.path.exists(p) and os.path.realpath(p) == p]
    fixed += [path for path in layout.frozen if within(path, layout.writable)]
    # A folder that is a mount cannot be renamed, and so cannot be swapped for a changed copy.
    parents = {
        str(parent) for path in layout.guarded if path in fixed for parent in Path(path).parents
    }
    held = [path for path in sorted(parents) if within(path, layout.writable)]
    for path in dict.fromkeys([*layout.writable, *held]):
        if not within(path, fixed):
            yield path, ("--bind-try", path, path)
    for path in fixed:
        yield path, ("--ro-bind", path, path)


def _tmp(layout: Layout, private_tmp: str, needed: Sequence[str]) -> Iterator[Mount]:
    """A private /tmp, through which the newest entries of the real one show, read-only."""
    if os.path.realpath(TMP) != TMP or within(TMP, layout.writable):
        return
    yield TMP, ("--bind", private_tmp, TMP)
    entries = []
    with suppress(OSError), os.scandir(TMP) as listing:
        for entry in listing:
            with suppress(OSError):
                status = entry.stat(follow_symlinks=False)
                plain = stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode)
                if plain and not entry.name.startswith((".", "hintloop-", "ssh-", "tmux-")):
                    entries.append((status.st_mtime, entry.path))
    newest = [path for _, path in sorted(entries, reverse=True)[:_MAX_TMP_ENTRIES]]
    holders = [
        top for path in (*needed, *layout.writable, *layout.private) if (top := tmp_entry(path))
    ]
    for path in dict.fromkeys([*holders, *newest]):
        if path not in layout.writable:
            yield path, ("--ro-bind-try", path, path)


def tmp_entry(path: str) -> str | None:
    """The entry of /tmp that holds a path."""
    return match[0] if (match := re.match(f"{TMP}/[^/]+", path)) else None


def _sockets(layout: Layout, mounts: Sequence[Mount]) -> list[str]:
    """A read-only mount does not stop a connection to Docker, D-Bus or an agent for keys."""
    try:
        listed = os.fsdecode(Path("/proc/net/unix").read_bytes())
    except OSError:
        listed = ""
    # A socket that was mounted into a container is not in that list.
    usual = ["/run/docker.sock", "/run/podman/podman.sock", os.environ.get("SSH_AUTH_SOCK", "")]
    shown = [path for path, _ in mounts if path != TMP]
    found = set()
    for path in map(os.path.realpath, {*re.findall(r" (/.*)", listed), *usual}):
        with suppress(OSError):
            visible = within(path, shown) or not within(path, [TMP, "/dev"])
            if visible and stat.S_ISSOCK(os.stat(path).st_mode):
                found.add(path)
    return sorted(found)


def _capabilities(layout: Layout) -> list[str]:
    # In a container, root often works on a folder that belongs to the user outside it.
    with suppress(OSError):
        if os.geteuid() == 0 and os.stat(layout.writable[0]).st_uid != 0:
            return ["--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_FOWNER"]
    return []
