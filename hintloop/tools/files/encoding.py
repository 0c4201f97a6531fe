"""Turns a file's bytes into text and back without changing one."""

import re
from dataclasses import dataclass

from hintloop.errors import ToolError
from hintloop.workspace.worker.marks import split_mark

UNDECODED = re.compile("[\udc80-\udcff]")  # how surrogateescape holds a byte that is not UTF-8
STAND_IN = "\ufffd"  # how such a byte is shown


@dataclass(frozen=True)
class Encoding:
    mark: bytes = b""
    codec: str = "utf-8"

    @property
    def errors(self) -> str:
        return "surrogateescape" if self.codec == "utf-8" else "surrogatepass"

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.codec, self.errors)


def decode(data: bytes, name: str) -> tuple[str, Encoding]:
    mark, codec = split_mark(data)
    encoding = Encoding(mark, codec)
    try:
        return data[len(mark) :].decode(codec, encoding.errors), encoding
    except UnicodeDecodeError as error:
        raise ToolError(
            f"{name} is marked as {codec.upper()}, but is something else at byte "
            f"{error.start + len(mark)}. Repair it with Bash first."
        ) from None


def is_pdf(data: bytes) -> bool:
    """A PDF may hold no NUL, and readers allow stray bytes before its header."""
    return b"%PDF-" in data[:1024]


def checked_text(text: str) -> str:
    """The text, if a file can hold it."""
    try:
        text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError as error:
        raise ToolError(
            f"The new text holds U+{ord(text[error.start]):04X}, which is half of a character. "
            "Send the whole character."
        ) from None
    return text
