"""What a tool call gives: data for programs, and text for the model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from hintloop.messages import ImageBlock, Json


@dataclass(frozen=True)
class ToolResult:
    success: bool
    data: Json = field(default_factory=dict)
    error: str | None = None
    text: str | None = None  # what the model reads in place of `data`
    images: Sequence[ImageBlock] = ()

    @classmethod
    def failure(cls, error: str) -> "ToolResult":
        return cls(False, {}, error)

    def to_dict(self) -> Json:
        return dict(self.data) if self.success else {**self.data, "error": self.error}

    def to_text(self) -> str:
        text = _plain(self.data) if self.text is None else self.text
        if not self.success:
            return f"Error: {self.error}\n{text}".rstrip()
        return text if text.strip() else "(no output)"


def _plain(data: Json) -> str:
    if list(data) == ["result"]:
        return _value(data["result"])
    values = {key: _value(value) for key, value in data.items()}
    return "\n".join(f"{k}:\n{v}" if "\n" in v else f"{k}: {v}" for k, v in values.items())


def _value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
