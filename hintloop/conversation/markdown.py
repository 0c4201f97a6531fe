"""A conversation's records as a document for people."""

import json
import re
from collections.abc import Iterable, Iterator

from hintloop.conversation.history import checked
from hintloop.messages import Json, Message

_RESETS = {
    "compaction": "The model's view of the turns above was replaced by a summary.",
    "undo": "The last run above was undone.",
    "redo": "The run that was last undone was redone.",
}
_ACTIVE = ("html_block", "html_inline", "image")


def to_markdown(records: Iterable[Json]) -> str:
    parts = ["# hintloop conversation"]
    for record in records:
        if record.get("type") == "reset" and record.get("reason") in _RESETS:
            parts.append(f"*{_RESETS[record['reason']]}*")
        elif record.get("type") == "message" or not record:
            try:
                parts += _message(checked(record.get("message")))
            except ValueError:
                parts.append("*A damaged record was here.*")
    return "\n\n".join(parts) + "\n"


def _message(message: Message) -> Iterator[str]:
    if (role := message["role"]) == "hint":
        return
    yield {"user": "## User", "assistant": "## Assistant"}.get(role) or (
        "Failed:" if message.get("is_error") else "Result:"
    )
    for block in message["content"]:
        if block["type"] == "text":
            yield _quoted(block["text"]) if role == "assistant" else _fenced(block["text"])
        elif block["type"] == "tool_call":
            yield _fenced(
                f"{block['name']} {json.dumps(block['input'], ensure_ascii=False, indent=2)}"
            )
        elif block["type"] == "image":
            yield "*An image.*"


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"


def _quoted(text: str) -> str:
    """The model's own Markdown, unless a viewer would run or fetch something in it."""
    from markdown_it import MarkdownIt

    # A quotation ends any code block that the reply left open.
    quoted = "\n".join(f"> {line}".rstrip() for line in text.splitlines())
    tokens = [t for token in MarkdownIt().parse(quoted) for t in (token, *(token.children or ()))]
    return _fenced(text) if any(token.type in _ACTIVE for token in tokens) else quoted
