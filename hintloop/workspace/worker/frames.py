"""The worker's wire: two lengths, a JSON message, and the raw bytes of its body's `data`."""

from __future__ import annotations

import json
import struct

TYPE_CHECKING = False  # importing typing would slow every worker's start
if TYPE_CHECKING:
    from typing import IO, Any

_HEADER = struct.Struct(">Ii")
_NO_DATA = -1
MAX_FRAME = 256 * 1024 * 1024


def encode(message: dict[str, Any]) -> bytes:
    data = message.get("body", {}).get("data")
    if isinstance(data, bytes):
        message, size = {**message, "body": {**message["body"], "data": None}}, len(data)
    else:
        data, size = b"", _NO_DATA
    text = json.dumps(message, separators=(",", ":")).encode()
    if len(text) + size > MAX_FRAME:
        raise ValueError(f"One workspace message can hold at most {MAX_FRAME >> 20} MB.")
    return b"".join((_HEADER.pack(len(text), size), text, data))


def read(stream: IO[bytes]) -> dict[str, Any]:
    """The next message. Raises EOFError at the end, and ValueError for what is not a frame."""
    length, size = _HEADER.unpack(_exactly(stream, _HEADER.size))
    if size < _NO_DATA or length + size > MAX_FRAME:
        raise ValueError("not a frame")
    message = json.loads(_exactly(stream, length))
    if not isinstance(message, dict) or not isinstance(message.setdefault("body", {}), dict):
        raise ValueError("not a message")
    if size != _NO_DATA:
        message["body"]["data"] = _exactly(stream, size)
    return message


def _exactly(stream: IO[bytes], size: int) -> bytes:
    parts = []
    while size:
        if not (part := stream.read(size)):
            raise EOFError
        parts.append(part)
        size -= len(part)
    return b"".join(parts)
