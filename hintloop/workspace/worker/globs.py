"""Glob patterns, matched one path component at a time as a walk descends.

A walk then tests bare names against one regular expression, and knows when no pattern can match
below a folder. pathspec matches whole paths rule by rule, which costs more than the walk itself.
"""

from __future__ import annotations

import os
import re
from functools import lru_cache
from itertools import count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    Parts = tuple[str, ...]
    Rule = tuple[int, bool, bool]  # its rank, whether it is negated, whether it is for folders only

POSIX_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7f",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t-\r",
    "upper": "A-Z",
    "word": "0-9A-Za-z_",
    "xdigit": "0-9A-Fa-f",
}
_TOKEN = re.compile(r"\\.|\*+|\[[!^]?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]|.", re.DOTALL)
_MEMBER = re.compile(r"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_WILD = re.compile(r"[*?\[\\]")
_group_numbers = count()


def is_plain(part: str) -> bool:
    return not _WILD.search(part)


def _bracket(token: str) -> str:
    negated = token[1] in "!^"
    members = ""
    for name, low, high in _MEMBER.findall(token[1 + negated : -1]):
        if name:
            members += POSIX_CLASSES.get(name, "")
        else:
            members += re.escape(low) + (f"-{re.escape(high)}" if high > low else "")
    return f"[{'^' * negated}{members}]" if members else re.escape(token)


@lru_cache(maxsize=4096)
def _source(part: str) -> str:
    """The regular expression for one component."""
    runs = [""]  # what lies between the stars
    for token in _TOKEN.findall(part):
        if token[0] == "*":
            runs.append("")
        elif token[0] == "[" and len(token) > 1:
            runs[-1] += _bracket(token)
        else:
            runs[-1] += "." if token == "?" else re.escape(token[-1])
    if len(runs) <= 3:
        return ".*".join(runs)
    # Each run commits to its first fit, or many stars could backtrack for hours.
    groups = [(f"g{next(_group_numbers)}", run) for run in runs[1:-1]]
    middle = "".join(f"(?=(?P<{name}>.*?{run}))(?P={name})" for name, run in groups)
    return f"{runs[0]}{middle}.*{runs[-1]}"


def _any_of(parts: Iterable[str], fold: bool) -> Callable[[str], object]:
    """Tests a name against all the parts at once. Common openings are tried only once."""
    tails: dict[str, list[str]] = {"": [], r".*\.": [], ".*": []}
    for source in map(_source, sorted(set(parts))):
        opening = next(o for o in (r".*\.", ".*", "") if source.startswith(o))
        tails[opening].append(source[len(opening) :])
    union = "|".join(f"{opening}(?:{'|'.join(rest)})" for opening, rest in tails.items() if rest)
    return re.compile(union or "(?!)", re.DOTALL | (re.IGNORECASE if fold else 0)).fullmatch


@lru_cache(maxsize=4096)
def _test(part: str, fold: bool) -> Callable[[str], object]:
    if not fold and is_plain(part):
        return part.__eq__
    if not fold and part[0] == "*" and is_plain(suffix := part[1:]):
        return lambda name: name.endswith(suffix)
    return _any_of([part], fold)


class _Names:
    """Rules for the names in one folder."""

    def __init__(self, rules: list[tuple[str, Rule]], fold: bool) -> None:
        self.fits = _any_of((part for part, _ in rules), fold)
        self._rules = sorted(rules, key=lambda pair: pair[1], reverse=True)
        self._fold = fold
        self.simple = not any(negated or for_folders for _, (_, negated, for_folders) in rules)

    def last(self, name: str, is_folder: bool) -> Rule | None:
        if self.fits(name):
            for part, rule in self._rules:
                if (is_folder or not rule[2]) and _test(part, self._fold)(name):
                    return rule
        return None


class GlobSet:
    """An ordered list of patterns, seen from one folder. It is false once none can match."""

    def __init__(
        self, paths: Iterable[tuple[Parts, Rule]], fold: bool, anywhere: _Names | None = None
    ) -> None:
        live = set(paths)
        live |= {(parts[1:], rule) for parts, rule in live if parts[0] == "**"}
        here = [(parts[0], rule) for parts, rule in live if len(parts) == 1]
        self.names = [n for n in (anywhere, _Names(here, fold) if here else None) if n]
        self._anywhere, self._fold = anywhere, fold
        self._deep = [path for path in live if path[0][0] == "**"]
        self._steps = [path for path in live if path[0][0] != "**" and len(path[0]) > 1]
        self._is_step = _any_of((parts[0] for parts, _ in self._steps), fold)
        self._elsewhere: GlobSet | None = None

    @classmethod
    def parse(cls, patterns: Iterable[str], *, fold: bool = False) -> GlobSet:
        """Reads patterns in gitignore's syntax. `fold` ignores case."""
        paths, anywhere = [], []
        for rank, pattern in enumerate(patterns):
            rule = (rank, pattern.startswith("!"), pattern.endswith("/"))
            if not (parts := _split(pattern[rule[1] :].rstrip("/"))):
                continue
            if parts[:-1] == ("**",):
                anywhere.append((parts[1], rule))
            else:
                paths.append((parts, rule))
        return cls(paths, fold, _Names(anywhere, fold) if anywhere else None)

    def __bool__(self) -> bool:
        return bool(self.names or self._steps)

    def enter(self, name: str) -> GlobSet:
        """The same patterns, seen from a subfolder."""
        if self._is_step(name):
            taken = [(p[1:], rule) for p, rule in self._steps if _test(p[0], self._fold)(name)]
            return GlobSet(self._deep + taken, self._fold, self._anywhere)
        if self._elsewhere is None:
            self._elsewhere = GlobSet(self._deep, self._fold, self._anywhere)
            self._elsewhere._elsewhere = self._elsewhere
        return self._elsewhere

    def at(self, folder: str) -> GlobSet:
        """Patterns that start at the file system's root, seen from an absolute folder."""
        globs = self
        for name in filter(None, os.path.abspath(folder).split(os.sep)):
            globs = globs.enter(name)
        return globs

    def chosen(self, files: list[str]) -> list[str]:
        """The file names whose verdict is True."""
        fitting = {name for names in self.names for name in filter(names.fits, files)}
        if all(names.simple for names in self.names):
            return list(fitting)
        return [name for name in fitting if self.verdict(name, False)]

    def verdict(self, name: str, is_folder: bool) -> bool | None:
        """True if the last pattern that fits is plain, False if it is negated, None with none."""
        found = [rule for names in self.names if (rule := names.last(name, is_folder))]
        return not max(found)[1] if found else None


def _split(pattern: str) -> Parts:
    parts = [] if "/" in pattern or not pattern else ["**"]
    for part in pattern.split("/"):
        if part and (part != "**" or parts[-1:] != ["**"]):
            parts.append(part)
    return (*parts, "*") if parts[-1:] == ["**"] else tuple(parts)
