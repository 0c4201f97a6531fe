"""A program that runs a command in a new Modal sandbox, as ssh runs one on a server.

It is a process of its own, so the SDK stays out of the host, and the sandbox ends with the host.
"""

import json
import os
import signal
import sys
import threading
from collections.abc import Iterable
from importlib import import_module
from typing import IO, Any

_LIFE_SECONDS = 24 * 3600  # the most that Modal allows. Its default is five minutes.
_IDLE_SECONDS = 300  # with no command running, which happens only if this process is killed
_CHUNK = 1 << 18  # below the limit of the SDK's input buffer


def run(image: str, volume: str, path: str, offline: bool, argv: list[str]) -> int:
    modal = import_module("modal")
    sandbox = modal.Sandbox.create(
        app=modal.App.lookup("hintloop", create_if_missing=True),
        image=modal.Image.from_registry(image) if image else modal.Image.debian_slim(),
        volumes={path: modal.Volume.from_name(volume, create_if_missing=True)},
        timeout=_LIFE_SECONDS,
        idle_timeout=_IDLE_SECONDS,
        block_network=offline,
    )
    try:
        process = sandbox.exec(*argv, text=False)
        threading.Thread(target=_feed, args=(process.stdin,), daemon=True).start()
        errors = threading.Thread(
            target=_copy, args=(process.stderr, sys.stderr.buffer), daemon=True
        )
        errors.start()
        _copy(process.stdout, sys.stdout.buffer)
        errors.join(1)
        return int(process.wait())
    finally:
        sandbox.terminate()


def _feed(sink: Any) -> None:
    try:
        while data := os.read(0, _CHUNK):
            sink.write(data)
            sink.drain()
        sink.write_eof()
        sink.drain()
    except Exception:  # or the host would wait for the answer to a request that never arrived
        os.kill(os.getpid(), signal.SIGTERM)
        raise


def _copy(chunks: Iterable[bytes], sink: IO[bytes]) -> None:
    for chunk in chunks:
        sink.write(chunk)
        sink.flush()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the sandbox is ended
    try:
        sys.exit(run(**json.loads(sys.argv[1])))
    except Exception as error:
        sys.exit(f"Modal: {error}")
