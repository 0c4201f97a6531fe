"""How a tool call looks in an editor: its title, its kind, its files and its content."""

import re
from typing import Any

from acp import schema

from hintloop.messages import Json
from hintloop.text import one_line, printable, shorten

Content = schema.ContentToolCallContent | schema.FileEditToolCallContent

MAX_SHOWN = 10_000  # characters of a tool's output

# The kind of each tool, and the input that says most about a call.
_TOOLS: dict[str, tuple[Any, str]] = {
    "Read": ("read", "file_path"),
    "Write": ("edit", "file_path"),
    "Edit": ("edit", "file_path"),
    "MultiEdit": ("edit", "file_path"),
    "NotebookEdit": ("edit", "notebook_path"),
    "Grep": ("search", "pattern"),
    "Glob": ("search", "pattern"),
    "LS": ("search", "path"),
    "Bash": ("execute", "command"),
    "BashOutput": ("execute", "bash_id"),
    "KillBash": ("execute", "shell_id"),
    "WebFetch": ("fetch", "url"),
    "WebSearch": ("fetch", "query"),
    "Task": ("think", "description"),
    "TodoWrite": ("think", ""),
    "ExitPlanMode": ("switch_mode", ""),
    "McpSearch": ("search", "query"),
    "McpCall": ("other", "tool"),
}
_HUNK = re.compile(r"^@@ .*\n", re.MULTILINE)
_LINE = re.compile(r"([ +-])(.*)(\n\\ .*)?\n")
_MARKUP = re.compile(r"(https?://[^\s<>\[\]`]+)|[\\\[<*_`]")


def kind(tool: str) -> Any:
    return _TOOLS.get(tool, ("other",))[0]


def subject(tool: str, params: Json) -> str:
    value = params.get(_TOOLS[tool][1]) if tool in _TOOLS else None
    return value if isinstance(value, str) else ""


def title(tool: str, about: str) -> str:
    return printable(one_line(about if tool == "Bash" and about else f"{tool} {about}", 200))


def text(markdown: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(type="content", content=block(markdown))


def block(markdown: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=markdown)


def output(raw: str) -> list[Content]:
    return [text(fenced(printable(shorten(raw, MAX_SHOWN))))] if raw.strip() else []


def fenced(raw: str) -> str:
    """Editors render Markdown, and nothing in `raw` may end the block."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", raw))])
    return f"{fence}\n{raw.removesuffix(chr(10))}\n{fence}"


def escaped(raw: str) -> str:
    """For a sentence, whose web addresses must still work."""
    return _MARKUP.sub(lambda match: match[1] or f"\\{match[0]}", printable(raw))


def diff(path: str, unified: str) -> list[Content]:
    """The protocol wants the text before and after, so each hunk gives one such pair."""
    header, *hunks = _HUNK.split(unified)
    pairs: list[Content] = []
    for hunk in hunks:
        lines = list(_LINE.finditer(hunk))
        if sum(len(line[0]) for line in lines) != len(hunk):  # a long diff has lost its middle
            return output(unified)
        old, new = (
            "".join(line[2] + ("" if line[3] else "\n") for line in lines if line[1] != other)
            for other in "+-"
        )
        before = None if header.startswith("--- /dev/null") else old
        pairs.append(
            schema.FileEditToolCallContent(type="diff", path=path, old_text=before, new_text=new)
        )
    return pairs
