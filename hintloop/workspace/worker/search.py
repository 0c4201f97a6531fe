"""Finds files by name and by content."""

from __future__ import annotations

import os
import re
from pathlib import Path

from .call import Call, Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def glob(call: Call, path: str, pattern: str) -> dict[str, Any]:
    found = (p for p in Path(path).glob(pattern) if p.is_file() and ".git" not in p.parts)
    return {"paths": sorted(map(str, found))}


def grep(call: Call, path: str, pattern: str, ignore_case: bool) -> dict[str, Any]:
    try:
        compiled = re.compile(pattern, re.IGNORECASE if ignore_case else 0)
    except re.error as error:
        raise Refusal(f"The pattern is not a valid regular expression: {error}.") from None
    lines = []
    for file in [path] if os.path.isfile(path) else glob(call, path, "**/*")["paths"]:
        text = Path(file).read_text("utf-8", "replace")
        if "\0" not in text:
            numbered = enumerate(text.splitlines(), 1)
            lines += [(file, number, line) for number, line in numbered if compiled.search(line)]
    return {"lines": lines}
