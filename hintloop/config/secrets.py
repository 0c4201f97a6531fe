"""Keeps keys out of everything that leaves a tool."""

import json
import re
import traceback
from base64 import b64encode
from collections.abc import Iterable
from urllib.parse import quote

from hintloop.text import well_formed

# Local servers take placeholders such as "none", and hiding those would garble ordinary text.
_SHORTEST_KEY = 8


def _spellings(value: str) -> list[str]:
    """The value, and the forms in which ordinary programs print it."""
    value = well_formed(value)
    encoded = [b64encode(text.encode()).decode() for text in (value, value + "\n")]
    # Read and Grep number the lines of a key file, so its value never appears whole.
    lines = [line.strip() for line in value.splitlines()]
    others = [quote(value, safe=""), json.dumps(value)[1:-1], *encoded, *lines]
    return [value, value.strip(), *(text for text in others if len(text) >= _SHORTEST_KEY)]


class Secrets:
    """Values to hide, each behind a mask that names it."""

    def __init__(self, keys: Iterable[tuple[str, str]] = ()) -> None:
        self._masks: dict[str, str] = {}
        self._pattern: re.Pattern[str] | None = None
        for name, value in keys:
            self.add_key(name, value)

    def add_key(self, name: str, value: str) -> None:
        if len(value) >= _SHORTEST_KEY:
            self.add(name, value)

    def add(self, name: str, value: str) -> None:
        if not value.strip():
            return
        self._masks = self._masks | dict.fromkeys(_spellings(value), f"[hidden:{name}]")
        # A mask matches too, and stays: text can pass here twice, and a value can be part of one.
        longest_first = sorted({*self._masks, *self._masks.values()}, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)))

    def hide(self, text: str) -> str:
        """The text as it may be sent and stored: well formed, with every value masked."""
        text = well_formed(text)
        # Looking for each value is faster than the pattern, and most text has none.
        if not (self._pattern and any(map(text.__contains__, self._masks))):
            return text
        return self._pattern.sub(lambda match: self._masks.get(match[0], match[0]), text)

    def traceback(self, error: BaseException) -> str:
        """For the log, in place of `exc_info`: an exception's text can quote a key."""
        return self.hide("".join(traceback.format_exception(error)))

    def hide_stream(self, text: str) -> tuple[str, str]:
        """Masks a chunk, and holds back an ending that the next chunk could make a secret."""
        text = self.hide(text)
        held = 0
        for value in self._masks:
            start = text.find(value[0], max(0, len(text) - len(value) + 1))
            while start >= 0 and not value.startswith(text[start:]):
                start = text.find(value[0], start + 1)
            if start >= 0:
                held = max(held, len(text) - start)
        return text[: len(text) - held], text[len(text) - held :]

    def added_mask(self, before: str, after: str) -> str | None:
        """A mask that a change would write where the real value belongs."""
        return next((m for m in self._masks.values() if after.count(m) > before.count(m)), None)
