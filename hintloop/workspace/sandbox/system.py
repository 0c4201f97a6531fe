"""Whether this machine has a sandbox that works."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache

from hintloop.text import one_line
from hintloop.workspace.sandbox import bubblewrap, seatbelt
from hintloop.workspace.sandbox.layout import Layout

_INSTALL = "Install bubblewrap, for example with `apt install bubblewrap`."
_NAMESPACES = (
    "It needs version 0.5 or later, and user namespaces: on Ubuntu give bwrap an AppArmor "
    "profile that allows them, and in a container allow them in its security options."
)


@dataclass(frozen=True)
class System:
    name: str | None  # bubblewrap or Seatbelt, if it works
    description: str  # a sentence or two for the user; without a sandbox, how to get one
    program: str = ""

    @property
    def works(self) -> bool:
        return self.name is not None


def probe() -> System:
    """Starts one sandbox to see, once for each process."""
    return _probe(sys.platform, os.environ.get("PATH", os.defpath))


@cache
def _probe(platform: str, search_path: str) -> System:
    if platform == "darwin":
        trial = seatbelt.command(seatbelt.PROGRAM, Layout((), (), (), (), (), False), ["true"])
        return _attempt("Seatbelt", trial, "It cannot start inside another sandbox.")
    if platform != "linux":
        return System(None, "There is no sandbox for this system. On Windows, use WSL 2.")
    # The system's folders come first, since a project's own can be on the path.
    folders = [folder for folder in search_path.split(os.pathsep) if os.path.isabs(folder)]
    folders.sort(key=lambda folder: not folder.startswith(("/usr/", "/bin")))
    if not (program := shutil.which("bwrap", path=os.pathsep.join(folders))):
        return System(None, f"There is no sandbox. {_INSTALL}")
    options = ("--unshare-net", "--perms", "0555", "--tmpfs", "/dev/shm")
    trial = [program, *bubblewrap.ISOLATION, *options, "/bin/sh", "-c", ":"]
    return _attempt("bubblewrap", trial, _NAMESPACES)


def _attempt(name: str, command: list[str], advice: str) -> System:
    try:
        ran = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
        if ran.returncode == 0:
            return System(name, f"Commands run under {name} ({command[0]}).", command[0])
        said = one_line(ran.stderr.decode("utf-8", "replace"), 200)
    except (OSError, subprocess.TimeoutExpired) as error:
        said = type(error).__name__
    return System(None, f"There is no sandbox, because {name} fails here ({said}). {advice}")
