"""Where git keeps a project's data, and which of those files can make it run a program.

The files are read directly, since running git in a repository already obeys them. This runs
before every command, which is why it uses `os.path` and not the slower `pathlib`.
"""

import os
import re
import stat
from functools import lru_cache
from os.path import basename, dirname, isdir, islink, join, realpath

_CONTROL = ("config", "config.worktree", "hooks", "commondir")
_POINTER = re.compile(r'^[ \t]*(hookspath|path|worktree) *= *"?(.+?)"?\s*$', re.I | re.MULTILINE)
_MAX_BYTES = 1024 * 1024


def read_small(path: str | os.PathLike[str]) -> str:
    """Empty for anything but a regular file, since a command could leave a pipe here."""
    try:
        if not stat.S_ISREG((status := os.stat(path)).st_mode):
            return ""
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.read(min(status.st_size, _MAX_BYTES)))
    except (OSError, ValueError):
        return ""


def checkout_of(folder: str) -> str | None:
    while not os.path.lexists(join(folder, ".git")):
        if folder == (folder := dirname(folder)):
            return None
    return folder


@lru_cache(maxsize=16)
def _pointers(config: str, key: str) -> list[str]:
    found = _POINTER.findall(config.replace("\0", ""))
    return [os.path.expanduser(value) for name, value in found if name.lower() == key]


def _follow(folder: str, file: str) -> str:
    target = read_small(file).removeprefix("gitdir:").strip().replace("\0", "")
    return realpath(join(folder, target))


def data_folders(folder: str) -> list[str]:
    """The folders that a commit writes to: this checkout's own, then the shared one."""
    if (top := checkout_of(folder)) is None or islink(entry := join(top, ".git")):
        return []
    if isdir(entry):
        return [entry]
    # A `.git` file could name any folder, so it counts only if that folder names it back.
    own = _follow(top, entry)
    if basename(dirname(own)) == "worktrees" and _follow(own, join(own, "gitdir")) == entry:
        return [own, dirname(dirname(own))]
    checkouts = _pointers(read_small(join(own, "config")), "worktree")
    return [own] if any(realpath(join(own, path)) == top for path in checkouts) else []


def control_files(folder: str) -> list[str]:
    """Hooks, config and the files that say where those are. They need not exist."""
    if (top := checkout_of(folder)) is None:
        return []
    data = data_folders(top)
    found = [] if data == [join(top, ".git")] else [join(top, ".git")]
    for shared in data[-1:]:
        found += [join(store, name) for store in _stores(shared) for name in _CONTROL]
        config = read_small(join(shared, "config"))
        found += [realpath(join(shared, path)) for path in _pointers(config, "path")]
        for source in (config, read_small(os.path.expanduser("~/.gitconfig"))):
            for path in _pointers(source, "hookspath"):
                hooks = os.path.normpath(join(top, path))
                found.append(dirname(hooks) if basename(hooks) == "_" else hooks)  # as husky has
    return [path for path in found if path != top]


def _stores(data: str) -> list[str]:
    """A repository's folder, with those of its worktrees and submodules."""
    found = [data, *_subfolders(join(data, "worktrees"))]
    waiting = _subfolders(join(data, "modules"))
    for place in waiting:
        if os.path.exists(join(place, "HEAD")):
            found += _stores(place)
        else:  # a submodule's name can have slashes
            waiting += _subfolders(place)
    return found


def _subfolders(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entry.path for entry in entries if entry.is_dir(follow_symlinks=False))
    except OSError:
        return []
