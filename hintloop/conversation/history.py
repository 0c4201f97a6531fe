"""Checks messages that come from outside, and rebuilds a history after a reset."""

from collections.abc import Iterable
from typing import Any, cast

from hintloop.messages import Block, CallBlock, Message, calls_of, text_block, tool_message
from hintloop.text import shorten, to_json

_ROLES = ("user", "assistant", "tool", "hint")
_FIELDS: dict[str, dict[str, type]] = {
    "text": {"text": str},
    "reasoning": {"text": str},
    "image": {"media_type": str, "data": str},
    "tool_call": {"id": str, "name": str, "input": dict},
}
UNKNOWN_OUTCOME = (
    "This call was interrupted, and its outcome is unknown: it may have done all, part or none "
    "of its work. Check before you repeat it."
)
_IMAGE_NOTE = "[An image was here. The model's provider did not accept it.]"


def checked(message: Any) -> Message:
    """Raises ValueError for what is not a message. Plain text content is made a block."""
    if not isinstance(message, dict) or message.get("role") not in _ROLES:
        raise ValueError(f"its role must be one of {', '.join(_ROLES)}")
    if isinstance(content := message.get("content"), str):
        message["content"] = content = [text_block(content)]
    if not isinstance(content, list):
        raise ValueError("its content must be text or a list of blocks")
    if message["role"] == "tool" and not isinstance(message.get("call_id"), str):
        raise ValueError("a tool message needs a call_id")
    for block in content:
        if not isinstance(block, dict) or not (fields := _FIELDS.get(str(block.get("type")))):
            raise ValueError(f"a block's type must be one of {', '.join(_FIELDS)}")
        for name, kind in fields.items():
            if not isinstance(block.get(name), kind):
                raise ValueError(f"a {block['type']} block needs {name}")
    return cast(Message, message)


def unbound(message: Message, *, drop_images: bool = False) -> Message:
    """The message without what a provider bound to the history before it."""
    content: list[Block] = []
    for block in message["content"]:
        if block["type"] == "image" and drop_images:
            content.append(text_block(_IMAGE_NOTE))
        elif block["type"] != "reasoning":
            content.append(cast(Block, {k: v for k, v in block.items() if k != "native"}))
    return {**message, "content": content}


def slimmed(messages: Iterable[Message], clip: int | None) -> list[Message]:
    """Without hints. With `clip`, also without tool images, and with long texts cut to it."""

    def cut(text: str) -> str:
        return shorten(text, clip) if clip else text

    def slim(block: Block) -> Block:
        if block["type"] == "image":
            return text_block("[An image was removed to make room.]")
        if block["type"] == "tool_call":
            return {**block, "input": to_json(block["input"], cut)}
        return {**block, "text": cut(block["text"])} if block["type"] == "text" else block

    return [
        {**m, "content": list(map(slim, m["content"]))} if clip and m["role"] != "user" else m
        for m in map(unbound, messages)
        if m["role"] != "hint"
    ]


def mended(messages: Iterable[Message]) -> list[Message]:
    """A history that providers accept. Only the last reply's calls may still lack results."""
    history: list[Message] = []
    waiting: dict[str, CallBlock] = {}
    for message in messages:
        if message["role"] == "tool":
            if waiting.pop(message["call_id"], None):
                history.append(message if _has_content(message) else _lost(message["call_id"]))
        elif _has_content(message):
            history += map(_lost, waiting)
            waiting = {call["id"]: call for call in calls_of(message["content"])}
            if not history and message["role"] == "assistant":
                history.append({"role": "user", "content": [text_block("[Earlier text is lost.]")]})
            history.append(message)
    return history


def _has_content(message: Message) -> bool:
    return any(block["type"] != "text" or block["text"].strip() for block in message["content"])


def _lost(call_id: str) -> Message:
    return tool_message(call_id, UNKNOWN_OUTCOME, is_error=True)
