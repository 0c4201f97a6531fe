"""`!command`: the user's own, so it runs in their shell with no sandbox and no approval."""

import asyncio
import codecs
import os
import signal
import subprocess
import sys
from contextlib import suppress

from hintloop.cli.repl.calls import last_lines
from hintloop.cli.repl.session import Session
from hintloop.cli.repl.view import Line, note, plain
from hintloop.runtime import in_thread

_TOLD_CHARACTERS = 8_000
_CHUNK_BYTES = 16_384


async def run(session: Session, command: str) -> None:
    """Shows the output, and gives it to the model with the next prompt."""
    process = await asyncio.create_subprocess_shell(
        command,
        cwd=_folder(session),
        executable=_shell(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    output = _Output(session)
    try:
        with session.working(lambda: "Running", lambda: _kill(process), output.live):
            await output.read(process)
            code = await process.wait()
    except BaseException:
        _kill(process)
        raise
    outcome = "was stopped" if code < 0 else f"exited with {code}"
    if code:
        session.view.show(note(f"It {outcome}."))
    told = (
        f"The user ran `{command}` on their machine, and it {outcome}. Its output:\n{output.told()}"
    )
    session.agent.tell(session.agent.system_state.secrets.hide(told))


async def hand_over(session: Session, command: str) -> None:
    """Gives the command the terminal. The model is told nothing."""
    folder = _folder(session)
    async with session.terminal.lent():
        code = await in_thread(
            # Our own stderr leads to the log.
            lambda: subprocess.call(
                command, shell=True, executable=_shell(), cwd=folder, stderr=subprocess.STDOUT
            )
        )
    if code:
        session.view.show(note(f"It exited with {code}."))


def _folder(session: Session) -> str:
    state = session.agent.system_state
    return state.current_directory if state.host_root else session.folder


def _shell() -> str | None:
    return None if sys.platform == "win32" else os.environ.get("SHELL") or None


def _kill(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)


class _Output:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._rest = self._head = self._tail = ""

    async def read(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdout
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        while data := await process.stdout.read(_CHUNK_BYTES):
            self._add(decoder.decode(data))
            await asyncio.sleep(0)
        if self._rest:
            self._add("\n")

    def _add(self, text: str) -> None:
        ended, newline, self._rest = (self._rest + text).rpartition("\n")
        if len(self._rest) > _CHUNK_BYTES:
            ended, newline, self._rest = ended + newline + self._rest, "\n", ""
        if newline:
            # Masked by whole lines, since a read may end in the middle of a key.
            ended = self._session.agent.system_state.secrets.hide(ended)
            self._session.view.show(Line(plain(ended.removesuffix("\r")), fit="whole"))
            self._keep(ended + newline)

    def _keep(self, text: str) -> None:
        room = _TOLD_CHARACTERS - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-_TOLD_CHARACTERS:]

    def live(self) -> list[Line]:
        return [Line(plain(line), fit="crop") for line in last_lines(self._rest)[1]]

    def told(self) -> str:
        if not self._tail:
            return self._head
        half = _TOLD_CHARACTERS // 2
        return f"{self._head[:half]}\n[the middle is left out]\n{(self._head + self._tail)[-half:]}"
