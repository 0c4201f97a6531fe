"""What the command says outside the REPL, and how it exits."""

import sys
from enum import IntEnum

from hintloop.text import printable


class ExitCode(IntEnum):
    DONE = 0
    ERROR = 1
    USAGE = 2
    LIMIT = 3
    INTERRUPTED = 130


def write(text: str) -> None:
    """One line of output, which is UTF-8 for a program and harmless for a terminal."""
    text = printable(text) if sys.stdout.isatty() else text
    sys.stdout.buffer.write(text.encode("utf-8", "replace") + b"\n")
    sys.stdout.buffer.flush()


def warn(text: str) -> None:
    print(f"hintloop: {printable(text)}", file=sys.stderr)


def exit_code(status: str, error_kind: str | None, failed_check: bool = False) -> ExitCode:
    if status == "max_iterations" or error_kind == "budget":
        return ExitCode.LIMIT
    if status == "cancelled":
        return ExitCode.INTERRUPTED
    if error_kind == "config":
        return ExitCode.USAGE
    return ExitCode.ERROR if status == "error" or failed_check else ExitCode.DONE
