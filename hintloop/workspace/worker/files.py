"""Reads and writes files."""

from __future__ import annotations

import os
import stat
import tempfile
from hashlib import blake2b

from .call import Call, Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_BYTES = 32 * 1024 * 1024


def _version(data: bytes) -> str:
    return blake2b(data, digest_size=12).hexdigest()


def read(call: Call, path: str) -> dict[str, Any]:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise Refusal(f"{path} is not a regular file.", "not_file")
    if status.st_size > MAX_BYTES:
        raise Refusal(f"{path} is larger than {MAX_BYTES >> 20} MB.", "too_large")
    with open(path, "rb") as file:
        data = file.read()
    return {"data": data, "version": _version(data), "path": os.path.realpath(path)}


def write(call: Call, path: str, data: bytes, version: str | None = None) -> dict[str, Any]:
    """Replaces the file in one step, if it is still at `version`."""
    path = os.path.realpath(path)
    if version and read(call, path)["version"] != version:
        raise Refusal(f"{path} changed while it was being edited. Read it again.", "changed")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "ab"):
        mode = stat.S_IMODE(os.stat(path).st_mode)
    descriptor, temporary = tempfile.mkstemp(dir=os.path.dirname(path))
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
        os.chmod(temporary, mode)
        os.replace(temporary, path)
    except OSError:
        os.unlink(temporary)
        raise
    return {"version": _version(data), "path": path}
