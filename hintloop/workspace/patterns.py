"""Gitignore patterns that start at the file system's root."""

import re
from collections.abc import Iterable, Iterator
from pathlib import PurePath

from hintloop.errors import ConfigError

_PLAIN = re.compile(r"(?:\\.|[^*?\[\\])*", re.DOTALL)


def escape(path: str) -> str:
    """A pattern for exactly this absolute path."""
    return re.sub(r"([*?\[\\]| $)", r"\\\1", _rooted(path)).rstrip("/")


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


class PathPatterns:
    """A pattern matches a path and all below it. Each has a label, such as the rule it is from."""

    def __init__(self, *, ignore_case: bool = False) -> None:
        self._flags = re.DOTALL | (re.IGNORECASE if ignore_case else 0)
        self._entries: dict[str, tuple[re.Pattern[str], str]] = {}

    def add(self, patterns: Iterable[str], label: str) -> None:
        from pathspec import GitIgnoreSpec

        added = {}
        for pattern in patterns:
            # `folder/**` covers the folder itself too, so that it cannot be listed.
            stem = re.sub(r"(?<=.)/\*\*$", "", pattern)
            try:
                regex = GitIgnoreSpec.from_lines([stem]).patterns[0].regex
            except (ValueError, re.error):
                regex = None
            if regex is None:
                raise ConfigError("the path pattern is not valid")
            added[stem] = (re.compile(regex.pattern, self._flags), label)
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
