"""Runs a server, and ends its whole process group when it exits or the host is gone.

Usage: guard.py HOST_PID COMMAND... It must lead a process group, and its streams are the server's.
"""

import os
import signal
import subprocess
import sys
import threading
import time

GRACE = 1.0  # seconds from SIGTERM to SIGKILL


def main(host: int, command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # the server gets it, and this must outlast it
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"Cannot run {command[0]}: {error.strerror}.")
    threading.Thread(target=_watch, args=(host,), daemon=True).start()
    try:
        print(f"It exited with code {server.wait()}.", file=sys.stderr, flush=True)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)


def _watch(host: int) -> None:
    while os.getppid() == host:
        time.sleep(0.25)
    os.killpg(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
