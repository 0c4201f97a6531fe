"""Estimates tokens, for what no provider has counted yet."""

from collections.abc import Iterable, Sequence

from hintloop.messages import Block, Message, ToolSchema

BYTES_PER_TOKEN = 4
_IMAGE_TOKENS = 1600
_BLOCK_TOKENS = 12  # its role, id and punctuation


def text_tokens(text: str) -> int:
    size = len(text) if text.isascii() else len(text.encode("utf-8", "replace"))
    return size // BYTES_PER_TOKEN


def content_tokens(content: Iterable[Block]) -> int:
    total = 0
    for block in content:
        if block["type"] == "image":
            total += _IMAGE_TOKENS
        else:
            text = str(block["input"]) if block["type"] == "tool_call" else block["text"]
            total += _BLOCK_TOKENS + text_tokens(text)
    return total


def history_tokens(messages: Iterable[Message]) -> int:
    return sum(content_tokens(message["content"]) for message in messages)


def prefix_tokens(system: str, tools: Sequence[ToolSchema]) -> int:
    return text_tokens(system) + text_tokens(str(tools))
