"""Where git keeps a project's data, and which of those files can make it run a program.

The files are read directly, since running git in a repository already obeys them.
"""

import os
import re
from pathlib import Path

_CONTROL = ("config", "config.worktree", "hooks", "commondir")
_POINTER = re.compile(r'^\s*(hookspath|path|worktree)\s*=\s*"?(.*?)"?\s*$', re.I | re.MULTILINE)
_MAX_BYTES = 1024 * 1024


def read_small(path: Path) -> str:
    """Empty for anything but a regular file, since a command could leave a pipe here."""
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            return os.fsdecode(file.read(_MAX_BYTES))
    except OSError:
        return ""


def _top(folder: str) -> Path | None:
    places = (Path(folder), *Path(folder).parents)
    return next((place for place in places if os.path.lexists(place / ".git")), None)


def _pointers(config: Path, key: str) -> list[str]:
    found = _POINTER.findall(read_small(config))
    return [os.path.expanduser(value) for name, value in found if name.lower() == key and value]


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def data_folders(folder: str) -> list[str]:
    """The folders that a commit writes to: this checkout's own, then the shared one."""
    if (top := _top(folder)) is None or (entry := top / ".git").is_symlink():
        return []
    if entry.is_dir():
        return [str(entry)]
    # A `.git` file could name any folder, so it counts only if that folder names it back.
    own = _real(top / read_small(entry).removeprefix("gitdir:").strip())
    if own.parent.name == "worktrees" and _real(own / read_small(own / "gitdir").strip()) == entry:
        return [str(own), str(own.parent.parent)]
    if any(_real(own / path) == top for path in _pointers(own / "config", "worktree")):
        return [str(own)]
    return []


def control_files(folder: str) -> list[str]:
    """Hooks, config and the files that say where those are. They need not exist."""
    if (top := _top(folder)) is None:
        return []
    found = [] if (top / ".git").is_dir() and not (top / ".git").is_symlink() else [top / ".git"]
    for data in data_folders(folder)[-1:]:
        for store in _stores(Path(data)):
            found += [store / name for name in _CONTROL]
        config = Path(data, "config")
        found += [_real(Path(data, path)) for path in _pointers(config, "path")]
        for source in (config, Path(os.path.expanduser("~/.gitconfig"))):
            for path in _pointers(source, "hookspath"):
                hooks = Path(os.path.normpath(top / path))
                found.append(hooks.parent if hooks.name == "_" else hooks)  # husky runs ../NAME
    return [str(path) for path in found if path != top]


def _stores(data: Path) -> list[Path]:
    """A repository's folder, with those of its worktrees and submodules."""
    found = [data, *_subfolders(data / "worktrees")]
    waiting = _subfolders(data / "modules")
    for place in waiting:
        if (place / "HEAD").exists():
            found += _stores(place)
        else:  # a submodule's name can have slashes
            waiting += _subfolders(place)
    return found


def _subfolders(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            return sorted(Path(e.path) for e in entries if e.is_dir(follow_symlinks=False))
    except OSError:
        return []
