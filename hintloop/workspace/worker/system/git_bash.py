"""Chooses the shell on Windows. It needs nothing from Windows, so any system can test it."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping


def find_windows_shell(env: Mapping[str, str]) -> str | None:
    """Git Bash if it is installed, else the newest PowerShell."""
    return next(filter(os.path.isfile, _candidates(env)), None)


def _candidates(env: Mapping[str, str]) -> Iterator[str]:
    # Never a plain `bash` from PATH, which is often WSL's, nor one from the current folder.
    path = [os.path.normpath(f) for f in env.get("PATH", "").split(os.pathsep) if os.path.isabs(f)]
    for folder in path:
        if os.path.isfile(os.path.join(folder, "git.exe")):  # in Git/cmd or Git/mingw64/bin
            above = os.path.dirname(folder)
            yield os.path.join(above, "bin", "bash.exe")
            yield os.path.join(os.path.dirname(above), "bin", "bash.exe")
    for name, *inside in (("PROGRAMFILES",), ("LOCALAPPDATA", "Programs")):
        if name in env:
            yield os.path.join(env[name], *inside, "Git", "bin", "bash.exe")
    for program in ("pwsh.exe", "powershell.exe"):
        yield from (os.path.join(folder, program) for folder in path)
    if root := env.get("SYSTEMROOT"):
        yield os.path.join(root, "System32", "WindowsPowerShell", "v1.0", "powershell.exe")
