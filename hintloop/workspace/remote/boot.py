"""The first code that a target runs. It is sent as text, so it must suit Python 3.9."""

import os
import sys
import tempfile


def start(size: int, ready: bytes) -> None:
    """Takes the worker's zip from the input, and becomes the worker."""
    descriptor, path = tempfile.mkstemp(".zip", "hintloop-")
    with open(descriptor, "wb", closefd=False) as archive:
        archive.write(sys.stdin.buffer.read(size))
    # With no name, it can neither be left behind nor be lost to a command that clears /tmp.
    if nameless := os.path.exists(link := f"/proc/{os.getpid()}/fd/{descriptor}"):
        os.unlink(path)
    sys.path.insert(0, link if nameless else path)
    worker = __import__("worker.serve")
    if not nameless:
        worker.call.at_exit.append(lambda: os.unlink(path))
    os.write(1, ready)
    worker.serve.main()
