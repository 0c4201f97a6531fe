"""A connection that goes through another program, such as ssh."""

import threading
from concurrent.futures import wait
from contextlib import suppress
from typing import IO, cast

from hintloop.errors import WorkspaceError
from hintloop.runtime import CancelToken, current_token, start_thread
from hintloop.text import printable
from hintloop.workspace.connection import Connection
from hintloop.workspace.launch import Launch
from hintloop.workspace.remote.bundle import NO_PYTHON, READY

_KEPT_BYTES = 600
_NEEDS_PYTHON = (
    "It has no Python 3.9 or later on its PATH. Install one there, or add "
    "?python=/path/to/python to the workspace's address."
)


class RemoteConnection(Connection):
    """Sends `payload`, and waits until the far end is ready."""

    def __init__(self, launch: Launch, payload: bytes, seconds: float) -> None:
        self._payload, self._seconds = payload, seconds
        self._errors = b""
        super().__init__(launch)

    def _handshake(self) -> None:
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        token, answer = current_token.get() or CancelToken(), start_thread(self._await_ready)
        start_thread(self._write, self._payload)
        ready = False
        try:
            for _ in range(round(self._seconds * 10)):
                if token.cancelled or wait([answer], 0.1).done:
                    break
            ready = (answered := answer.done()) and answer.result()
        finally:
            if not ready:
                self._give_up(at_once=not answer.done())
        if ready:
            return
        if token.cancelled:
            raise WorkspaceError("Cancelled.", "cancelled")
        if self.process.returncode == NO_PYTHON:
            raise WorkspaceError(_NEEDS_PYTHON, "no_python")
        silence = "" if answered else f"No answer came in {self._seconds:g} seconds. "
        problem = f"{silence}{self._error_output()}".strip()
        raise WorkspaceError(problem or f"It ended with code {self.process.returncode}.", "launch")

    def _await_ready(self) -> bool:
        output = cast(IO[bytes], self.process.stdout)
        if any(line.endswith(READY) for line in output):  # a login script may print first
            return True
        output.close()
        return False

    def _give_up(self, *, at_once: bool) -> None:
        if at_once:
            self.process.terminate()
        self._end_process()

    def _listen(self) -> None:
        # Always read, since a verbose ssh or a long download would fill the pipe and stall.
        with cast(IO[bytes], self.process.stderr) as errors, suppress(OSError, ValueError):
            while data := errors.read(65536):
                self._errors = (self._errors + data)[-_KEPT_BYTES:]

    def _error_output(self) -> str:
        self._listener.join(1)  # a proxy or a shared connection can keep the pipe open
        return printable(" ".join(self._errors.decode("utf-8", "replace").split()))
