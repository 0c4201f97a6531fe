"""Serialises each message of a conversation once, however many requests repeat it."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from hintloop.messages import Json, Message, calls_of

# Gets one assistant message, or everything between two of them, and gives wire messages.
Translate = Callable[[Sequence[Message]], list[Json]]


def dumps(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


class EncodedHistory:
    def __init__(self, translate: Translate) -> None:
        self._translate = translate
        self._seen: list[Message] = []
        self._parts: list[bytes] = []

    def body(
        self, fields: Json, key: str, messages: Sequence[Message], first: Json | None = None
    ) -> bytes:
        """The JSON of `fields`, with `first` and the translated messages added under `key`."""
        # Lists compare by identity first, so an unchanged history costs a pointer a message.
        if messages[: len(self._seen)] != self._seen:
            self._seen, self._parts = [], []
        start = len(self._seen)
        for end in range(start + 1, len(messages) + 1):
            if end == len(messages) or _ends_group(messages[end - 1], messages[end]):
                group = _in_call_order(messages[start:end], messages[start - 1] if start else None)
                self._parts += map(dumps, self._translate(group))
                self._seen += messages[start:end]
                start = end
        parts = [dumps(first), *self._parts] if first else self._parts
        return b'%b,"%b":[%b]}' % (dumps(fields)[:-1], key.encode(), b",".join(parts))


def _ends_group(message: Message, following: Message) -> bool:
    return message["role"] in ("assistant", "hint") or following["role"] == "assistant"


def _in_call_order(group: Sequence[Message], reply: Message | None) -> list[Message]:
    # Results are recorded as they finish, but some servers pair them with calls by position.
    order = {call["id"]: i for i, call in enumerate(calls_of(reply["content"] if reply else []))}
    return sorted(group, key=lambda message: order.get(message.get("call_id", ""), len(order)))
