"""Reads globs as models write them, into the gitignore-style patterns that the worker matches."""

import os
import re
from itertools import chain, pairwise

from hintloop.errors import ToolError
from hintloop.workspace.patterns import escape, literal_start

_MOST_PATTERNS = 256  # from the braces of one glob
_MOST_CHARACTERS = 4096
_MOST_EXPANDED = 20_000  # characters, with all braces written out
_BRACE_TOKEN = re.compile(r"\\.|[{},]", re.DOTALL)
_GROUP = re.compile(r"\\.|\{[^{}]*\}|\[[^\]]*\]|\([^()]*\)")
_LISTED = re.compile(r"(?:[^,;|\s]|[;|](?!\*))+")
_EXTENSION = re.compile(r"\.\w+$")
_EITHER = re.compile(r"[@+]?\(([^()|]*\|[^()]*)\)")  # `@(js|ts)`, as some shells write braces


def split_list(text: str) -> list[str]:
    """`*.js, *.ts` and `*.js !*.min.js` are two globs each. `my docs/*.md` is one."""
    blanked, groups = _checked(text), 1
    while groups:  # from the inside out, so that no comma in one parts two globs
        blanked, groups = _GROUP.subn(lambda group: "_" * len(group[0]), blanked)
    globs: list[str] = []
    end = 0
    for found in _LISTED.finditer(blanked):
        gap, glob, end = text[end : found.start()], text[found.start() : found.end()], found.end()
        if not globs or gap.strip() or glob[0] in "*!" or "*" in globs[-1].rpartition("/")[2]:
            globs.append(glob)
        else:
            globs[-1] += gap + glob
    # `a.py b.py` may be one name or two.
    lists = [words for words in map(str.split, globs) if all(map(_EXTENSION.search, words))]
    return list(dict.fromkeys(chain(globs, *lists)))


def _checked(text: str) -> str:
    if len(text) > _MOST_CHARACTERS:
        raise ToolError(f"A glob can have at most {_MOST_CHARACTERS:,} characters.")
    if "\0" in text:
        raise ToolError("A glob cannot hold a NUL character.")
    return text


def expand(glob: str) -> list[str]:
    """The alternatives of its braces. `[id]` also stands for itself, as in a web app's routes."""
    glob = _checked(glob).replace(os.sep, "/")
    braced = _EITHER.sub(lambda group: f"{{{group[1].replace('|', ',')}}}", glob)
    pending, done = list(dict.fromkeys([glob, braced])), []
    while pending:
        if choices := _first_braces(text := pending.pop()):
            pending += reversed(choices)
        else:
            done += [text, re.sub(r"(?<!\\)\[", r"\\[", text)]
        if len(pending) + len(done) // 2 > _MOST_PATTERNS:
            raise ToolError(f"The braces give over {_MOST_PATTERNS} patterns. Use a wildcard.")
    return _bounded(list(dict.fromkeys(done)))


def _bounded(patterns: list[str]) -> list[str]:
    if sum(map(len, patterns)) > _MOST_EXPANDED:
        raise ToolError(f"The globs come to over {_MOST_EXPANDED:,} characters. Use a wildcard.")
    return patterns


def _first_braces(text: str) -> list[str]:
    opened: list[list[int]] = []  # for each open brace, where it and its commas are
    for token in _BRACE_TOKEN.finditer(text):
        if token[0] == "{":
            opened.append([token.start()])
        elif token[0] == "," and opened:
            opened[-1].append(token.start())
        elif token[0] == "}" and opened:
            marks = [*opened.pop(), token.start()]
            choices = [text[start + 1 : end] for start, end in pairwise(marks)]
            if len(choices) == 1:  # `*.{py}`, or a template's `{{name}}`
                choices.append(rf"\{{{choices[0]}\}}")
            choices += [choice.lstrip() for choice in choices if choice[:1] == " "]  # `{ts, tsx}`
            return [text[: marks[0]] + choice + text[token.end() :] for choice in choices]
    return []


def plain_names(globs: list[str]) -> list[str]:
    """The names that the globs give with no wildcard. These are wanted even if they are ignored."""
    patterns = (pattern for glob in globs if not glob.startswith("!") for pattern in expand(glob))
    parts = {literal_start(part) for pattern in patterns for part in pattern.split("/")}
    return sorted(name for name, wild in parts if not wild)


def anchored(globs: list[str], *folders: str) -> list[str]:
    """Patterns that start at the file system's root. One with a slash may start at any folder."""
    starts = dict.fromkeys(escape(os.path.normpath(folder)) for folder in folders)
    patterns: list[str] = []
    expanded: list[str] = []
    for glob in globs:
        sign, choices = "!" * glob.startswith("!"), expand(glob.removeprefix("!"))
        expanded = _bounded(expanded + choices)
        for pattern in filter(None, choices):
            if "/" not in pattern.rstrip("/") or os.path.isabs(pattern):
                patterns.append(sign + pattern)
            if "/" in pattern.rstrip("/"):
                patterns += [f"{sign}{start}/{pattern.removeprefix('./')}" for start in starts]
    return patterns
