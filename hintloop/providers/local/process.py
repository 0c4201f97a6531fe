"""Child processes that cannot outlive the host. Run as a script, this file is their guard."""

import os
import subprocess
import sys
import threading
import weakref
from typing import Any


class Guarded:
    """A process that ends when it is stopped or dropped, or when this one dies."""

    def __init__(self, command: list[str], env: dict[str, str], stdout: Any, stderr: Any) -> None:
        self._guard = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, *command],
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
            env=env,
            bufsize=0,
            # Ctrl-C cancels a run. It must not reach the server, which the next run needs.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.stop = weakref.finalize(self, _stop, self._guard, os.getpid())

    @property
    def running(self) -> bool:
        return self._guard.poll() is None

    def wait(self) -> None:
        self._guard.wait()


def _stop(guard: "subprocess.Popen[bytes]", owner: int) -> None:
    if os.getpid() == owner:
        guard.communicate(b"\n")  # closing is not enough while a forked child holds the pipe


def _guard(command: list[str]) -> int:
    """Runs the command until our input closes, which happens even if the host is killed."""
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def watch() -> None:
        os.read(0, 1)
        child.kill()  # it has nothing to save

    threading.Thread(target=watch, daemon=True).start()
    return child.wait()


if __name__ == "__main__":
    sys.exit(_guard(sys.argv[1:]))
