"""The prompt of a single run, from its flag and from piped input."""

import sys

from hintloop.cli.output import warn
from hintloop.errors import ConfigError
from hintloop.runtime import start_thread

MAX_BYTES = 10 * 1024 * 1024
_PATIENCE_SECONDS = 3


def read_prompt(flag: str) -> str:
    if flag == "-":
        if not (prompt := _piped(None).strip()):
            raise ConfigError("There is no prompt. Give one after -p, or pipe one in.")
        return prompt
    piped = _piped(_PATIENCE_SECONDS)
    return f"{flag}\n\n{piped}" if piped.strip() else flag


def _piped(patience: float | None) -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    # Unbuffered, since a thread that waits inside a buffer would hold up the exit.
    stream = open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)  # noqa: SIM115
    try:
        # Some parents leave a pipe open and never write to it.
        data = bytearray(start_thread(stream.read, 65_536).result(patience))
    except TimeoutError:
        warn(f"No input came in {patience} s, so going on without it. `-p -` waits for input.")
        return ""
    while len(data) <= MAX_BYTES and (more := stream.read(65_536)):
        data += more
    if len(data) > MAX_BYTES:
        raise ConfigError(f"The input is over {MAX_BYTES >> 20} MB. Name a file for it to read.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError("The piped input is not UTF-8 text.") from None
