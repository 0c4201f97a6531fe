"""Reads a regular expression in ripgrep's syntax, into nodes that Python's engines can run.

It also takes what ripgrep refuses but has one plain meaning: look-around, back-references, and a
brace that starts no count.
"""

from __future__ import annotations

import re

from ..globs import POSIX_CLASSES

_COUNT = re.compile(r"(?:([*+?])|\{(?=\s*(?:,\s*)?\d)\s*(\d*)\s*(,?)\s*(\d*)\s*\})([?+]?)")
_GROUP = re.compile(r"\((?:\?(?:P?<(?P<name>\w+)>|(?P<kind><?[=!]|>)|(?P<flags>[imsxuUR-]*):))?")
_FLAGS = re.compile(r"\(\?([imsxuUR-]+)\)")
_REFERENCE = re.compile(r"\\([1-9])|\\k<(\w+)>|\(\?P=(\w+)\)")
_QUOTED = re.compile(r"\\Q(.*?)(?:\\E|\Z)", re.DOTALL)
_CODE = re.compile(r"\\(?:[xuU]\{([0-9a-fA-F]{1,8})\}|x(\w\w)|u(\w{4})|U(\w{8}))")
_PROPERTY = re.compile(r"\\([pP])(?:\{(\^?[\w =:&.-]+)\}|(\w))")
_POSIX = re.compile(r"\[:(\^?)(\w+):\]")
_ANCHOR = re.compile(r"\\b\{(?:start|end)(?:-half)?\}|\\[bBAzZ<>K]|[$^]")
_SHORTHAND = re.compile(r"\\[dDwWsSh]")
_OPERATOR = re.compile(r"&&|--(?!\])|~~")
_SPACE = re.compile(r"(?:\s|#.*)+")
_RANGE_DASH = re.compile(r"-(?![\]-]|\\[dDwWsShpP])")
_CONTROLS = dict(zip("afnrtve0", "\a\f\n\r\t\v\x1b\0"))
_WORD_EDGES = {
    r"\<": r"\b(?=\w)",
    r"\>": r"\b(?<=\w)",
    r"\b{start}": r"\b(?=\w)",
    r"\b{end}": r"\b(?<=\w)",
    r"\b{start-half}": r"(?<!\w)",
    r"\b{end-half}": r"(?!\w)",
    r"\K": "(?:)",
}
_WITHIN_A_LINE = {r"\s": r"[^\S\n]", r"\W": r"[^\w\n]", r"\D": r"[^\d\n]"}
_MOST_REPEATS = 10_000  # `regex` writes a repeat out in memory
_MOST_DEPTH = 50


class Node:
    """A literal character, a set of characters, an anchor or a group, with its repeat count."""

    def __init__(self, kind: str, source: str, fold: bool = False) -> None:
        self.kind = kind  # char, set, group, look (around), anchor or reference
        self.source = source  # the character itself, a group's opening, or Python's syntax
        self.fold = fold  # whether case is ignored
        self.branches: list[list[Node]] = []
        self.low, self.lazy = 1, False
        self.high: int | None = 1

    def repeated(self, count: int) -> Node:
        node = Node(self.kind, self.source, self.fold)
        node.branches, node.low, node.high = self.branches, count, count
        return node

    @property
    def once(self) -> bool:
        return self.low == self.high == 1

    @property
    def copies(self) -> int:
        """How many nodes it comes to with its least repeats written out."""
        return max(1, self.low) * max(1, sum(n.copies for nodes in self.branches for n in nodes))


class Parser:
    """Raises ValueError, with the fault in words, for a pattern that it cannot read."""

    def __init__(self, pattern: str, ignore_case: bool, multiline: bool) -> None:
        self.keeps_order = False  # True forbids rewriting: it has a reference or an atomic group
        self.names_return = False  # whether it spells out \r
        self.properties: list[str] = []  # each \p{...}
        self._pattern, self._multiline = pattern, multiline
        flags = {"m"} | ({"i"} if ignore_case else set()) | ({"s"} if multiline else set())
        try:
            self.branches = self._parse(flags, nested_sets=True)
        except ValueError:  # other dialects write [[\]] for the two brackets
            self.branches = self._parse(flags, nested_sets=False)

    def _parse(self, flags: set[str], nested_sets: bool) -> list[list[Node]]:
        self._at, self._nested_sets = 0, nested_sets
        branches = self._branches(flags, 0)
        if self._at < len(self._pattern):
            raise ValueError(r"a ) closes nothing. Write \) for the character")
        if sum(node.copies for nodes in branches for node in nodes) > 10 * _MOST_REPEATS:
            raise ValueError(f"its repeats add up to more than {10 * _MOST_REPEATS:,}")
        return branches

    def _take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        if found := token.match(self._pattern, self._at):
            self._at = found.end()
        return found

    def _skip(self, text: str) -> bool:
        if found := self._pattern.startswith(text, self._at):
            self._at += len(text)
        return found

    def _branches(self, flags: set[str], depth: int) -> list[list[Node]]:
        if depth > _MOST_DEPTH:
            raise ValueError(f"groups nest more than {_MOST_DEPTH} deep")
        branches: list[list[Node]] = [[]]
        while self._pattern[self._at : self._at + 1] not in ("", ")"):
            if "x" in flags and self._take(_SPACE):
                continue
            if self._skip("|"):
                branches.append([])
            elif found := self._take(_FLAGS):
                flags = _changed(flags, found[1])
            elif found := self._take(_COUNT):
                _repeat(branches[-1], found, "U" in flags)
            elif found := self._take(_QUOTED):
                branches[-1] += [self._literal(char, "i" in flags) for char in found[1]]
            else:
                branches[-1].append(self._atom(flags, depth))
        return branches

    def _atom(self, flags: set[str], depth: int) -> Node:
        fold = "i" in flags
        if found := self._take(_REFERENCE):
            self.keeps_order = True
            return Node("reference", found[0] if found[1] else f"(?P={found[2] or found[3]})", fold)
        if found := self._take(_GROUP):
            return self._group(found, flags, depth)
        if found := self._take(_ANCHOR):
            return Node("anchor", self._anchor(found[0], flags))
        if self._skip("."):
            return Node("set", "(?s:.)" if self._multiline and "s" in flags else ".")
        if self._skip("["):
            return Node("set", self._within_line(self._set(depth)), fold)
        if source := self._shorthand():
            return Node("set", self._within_line(source), fold and source[1] in "pP")
        return self._literal(self._char(), fold)

    def _literal(self, char: str, fold: bool) -> Node:
        if char == "\n" and not self._multiline:
            raise ValueError("it holds a line break. Set multiline to match across lines")
        self.names_return |= char == "\r"
        return Node("char", char, fold)

    def _group(self, found: re.Match[str], flags: set[str], depth: int) -> Node:
        self.keeps_order |= found["kind"] == ">"
        opening = "(?:" if found["flags"] is not None else found[0]
        if found["name"]:
            opening = f"(?P<{found['name']}>"
        node = Node("look" if found["kind"] else "group", opening)
        node.branches = self._branches(_changed(flags, found["flags"] or ""), depth + 1)
        if not self._skip(")"):
            raise ValueError(r"a ( is never closed. Write \( for the character")
        return node

    def _anchor(self, token: str, flags: set[str]) -> str:
        if token in (r"\b", r"\B") or token in _WORD_EDGES:
            return _WORD_EDGES.get(token, token)
        whole = self._multiline and (token[0] == "\\" or "m" not in flags)
        if token in ("^", r"\A"):
            return r"\A" if whole else "^"
        return r"\Z" if whole else "$"

    def _shorthand(self) -> str | None:
        if found := self._take(_PROPERTY):
            self.properties.append(found[0])
            return f"\\{found[1]}{{{found[2] or found[3]}}}"
        found = self._take(_SHORTHAND)
        return found and found[0].replace(r"\h", r"[ \t]")

    def _char(self) -> str:
        if found := self._take(_CODE):
            try:
                char = chr(int("".join(found.groups("")), 16))
            except (ValueError, OverflowError):
                raise ValueError(f"{found[0]} is not a character's code") from None
        else:
            escaped = self._skip("\\")
            char = self._pattern[self._at : self._at + 1]
            self._at += 1
            if not char or (escaped and char.isalnum() and char not in _CONTROLS):
                raise ValueError(rf"\{char} means nothing. Write \\ for a backslash")
            char = _CONTROLS.get(char, char) if escaped else char
        self.names_return |= char == "\r"
        return char

    def _set(self, depth: int) -> str:
        """What follows a [, as one atom. Set operations become look-ahead, which `re` has too."""
        start, named_return = self._at, self.names_return
        negated = self._skip("^")
        source = self._union(depth)
        while operator := self._take(_OPERATOR):
            other = self._union(depth)
            only, both = f"(?!{other}){source}", f"(?={other}){source}"
            forms = {"&&": both, "--": only, "~~": f"{only}|(?!{source}){other}"}
            if len(source := f"(?:{forms[operator[0]]})") > 100_000:
                raise ValueError("a [ set is too large")
        self._skip("]")
        if not negated:
            return source
        if r"\n" in self._pattern[start : self._at]:  # [^\r\n] only means "within the line"
            self.names_return = named_return
        return f"[^{source[1:]}" if source[0] == "[" else f"(?:(?!{source})(?s:.))"

    def _union(self, depth: int) -> str:
        members, others, start = "", [], self._at
        while self._at == start or not (
            self._pattern.startswith("]", self._at) or _OPERATOR.match(self._pattern, self._at)
        ):
            if self._at >= len(self._pattern) or depth > _MOST_DEPTH:
                raise ValueError(r"a [ is never closed. Write \[ for the character")
            if found := self._take(_POSIX):
                if found[2] not in POSIX_CLASSES:
                    raise ValueError(f"{found[0]} is not a class")
                others.append(f"[{found[1]}{POSIX_CLASSES[found[2]]}]")
            elif self._nested_sets and self._skip("["):
                others.append(self._set(depth + 1))
            elif source := self._shorthand():
                members += source.strip("[]")
            else:
                members += re.escape(self._char())
                if self._take(_RANGE_DASH):
                    members += f"-{re.escape(self._char())}"
        members += "".join(s[1:-1] for s in others if s[0] == "[" and s[1] != "^")
        others = [s for s in others if s[0] != "[" or s[1] == "^"]
        return (
            f"(?:{'|'.join(others + [f'[{members}]'] * bool(members))})"
            if others
            else f"[{members}]"
        )

    def _within_line(self, source: str) -> str:
        """Keeps a set from matching a line break, so that a whole file can be searched at once."""
        if self._multiline or not (_PROPERTY.search(source) or _fits_newline(source)):
            return source
        if source.startswith("[^"):
            return rf"[^\n{source[2:]}"
        return _WITHIN_A_LINE.get(source, rf"(?:(?!\n){source})")


def _fits_newline(source: str) -> bool:
    try:
        return bool(re.match(source, "\n"))
    except re.error as error:
        raise ValueError(error.msg) from None


def _changed(flags: set[str], change: str) -> set[str]:
    on, _, off = change.partition("-")
    return (flags | set(on)) - set(off)


def _repeat(nodes: list[Node], found: re.Match[str], swap_greed: bool) -> None:
    sign, low, comma, high, mode = found.groups()
    if not nodes:
        first = found[0][0]
        raise ValueError(rf"{first} follows nothing. Write .{first} for any text, or \{first}")
    if not nodes[-1].once:
        inner, nodes[-1] = nodes[-1], Node("group", "(?:")
        nodes[-1].branches = [[inner]]
    node = nodes[-1]
    node.lazy = (mode == "?") != swap_greed
    if sign:
        node.low, node.high = int(sign == "+"), 1 if sign == "?" else None
    else:
        node.low = int(low or 0)
        node.high = int(high) if high else None if comma else node.low
    if node.high is not None and node.high < node.low:
        raise ValueError(f"the counts in {found[0]} are the wrong way round")
    if node.copies > _MOST_REPEATS:
        raise ValueError(f"it repeats something more than {_MOST_REPEATS:,} times")


def render(nodes: list[Node]) -> str:
    """The nodes in Python's syntax, for the MULTILINE flag."""
    source, folding = "", False
    for node in nodes:
        if node.fold != folding:
            source, folding = source + ("(?i:" if node.fold else ")"), node.fold
        atom = re.escape(node.source) if node.kind == "char" else node.source
        if node.branches:
            atom += "|".join(map(render, node.branches)) + ")"
        elif node.kind in ("anchor", "reference"):
            atom = f"(?:{atom})"
        if not node.once:
            atom += f"{{{node.low},{'' if node.high is None else node.high}}}{'?' * node.lazy}"
        source += atom
    return source + ")" * folding
