"""Gitignore patterns that start at the file system's root."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePath

from hintloop.errors import ConfigError

_PLAIN = re.compile(r"(?:\\.|[^*?\[\\])*", re.DOTALL)
_BRACKET = re.compile(r"\\.|(\[[!^]?\]?[^\]]*\]?)", re.DOTALL)
_BETWEEN_STARS = re.compile(r"\[\^/\]\*((?:\\[^/]|\[\^/\](?![*+])|[^\\/\[()])*+)(?=\[\^/\]\*)")
_LAST_BLANK = re.compile(r"\\?(\s)\Z|\\.", re.DOTALL)


def escape(path: str) -> str:
    """A pattern for exactly this absolute path."""
    return re.sub(r"([*?\[\\])", r"\\\1", _rooted(path)).rstrip("/")


def literal_start(pattern: str) -> tuple[str, str]:
    """The components before the first that has a wildcard, as a path, and the rest."""
    parts = pattern.split("/")
    plain = next((at for at, part in enumerate(parts) if not _PLAIN.fullmatch(part)), len(parts))
    start = "/".join(parts[:plain]) + "/" * (0 < plain < len(parts))
    return re.sub(r"(?s)\\(.)", r"\1", start), "/".join(parts[plain:])


def fixed_part(pattern: str) -> tuple[str, str]:
    """The path that every match of an absolute pattern lies under, and the rest."""
    start, rest = literal_start(pattern)
    return start.removesuffix("/") or "/", rest


def within(path: str, folders: Iterable[str]) -> bool:
    """By whole components, so that /a/bc is not within /a/b."""
    path = _rooted(path) + "/"
    return any(path.startswith(_rooted(folder).rstrip("/") + "/") for folder in folders)


def _rooted(path: str) -> str:
    return path if path.startswith("/") else "/" + PurePath(path).as_posix()


def _expression(pattern: str) -> str:
    """By pathspec, which must read it as the worker's globs do, or a search would show too much."""
    from pathspec import GitIgnoreSpec

    for bracket in filter(None, _BRACKET.findall(pattern)):
        if "\\" in bracket or "[:" in bracket[1:] or not bracket.endswith("]"):
            raise ConfigError("the path pattern is not valid: write brackets as in [a-z_]")
    # pathspec drops whitespace from the end, where a folder's name may have it.
    pattern = _LAST_BLANK.sub(lambda found: f"[{found[1]}]" if found[1] else found[0], pattern)
    with suppress(ValueError, re.error):
        if regex := GitIgnoreSpec.from_lines([pattern]).patterns[0].regex:
            # Each run commits to its first fit, or many stars could backtrack for hours.
            source = _BETWEEN_STARS.sub(r"(?>[^/]*?\1)", regex.pattern)
            return re.sub(r"\$\)\Z", r"\\Z)", source)  # $ also fits before a newline
    raise ConfigError("the path pattern is not valid")


class PathPatterns:
    """A pattern matches a path and all below it. Each has a label, such as the rule it is from."""

    def __init__(self, *, ignore_case: bool = False) -> None:
        self._flags = re.DOTALL | (re.IGNORECASE if ignore_case else 0)
        self._entries: dict[str, tuple[re.Pattern[str], str]] = {}

    def add(self, patterns: Iterable[str], label: str) -> None:
        added = {}
        for pattern in patterns:
            # `folder/**` covers the folder itself too, so that it cannot be listed.
            stem = re.sub(r"(?s)(?<=.)/\*\*\Z", "", pattern)
            added[stem] = (re.compile(_expression(stem), self._flags), label)
        self._entries = self._entries | added  # a copy, since another thread may be matching

    def match(self, path: str) -> str | None:
        relative = _rooted(path).lstrip("/")
        for regex, label in self._entries.values():
            if regex.search(relative):
                return label
        return None

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
