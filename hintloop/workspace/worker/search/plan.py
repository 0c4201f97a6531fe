"""Turns a pattern into the cheapest searches that find the same lines.

Each alternative gets the literals that it cannot match without, which are looked for in a file's
bytes first. Then, since only the line matters and not where the match starts, it is trimmed and
made to start at its rarest literal.
"""

from __future__ import annotations

import re
from copy import copy

from ..call import Refusal
from .syntax import Node, Parser, render

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LITERALS = re.compile(r"(?:[^\\.*+?()\[{^$]|\\[^\w<>])*")
# About how many bits of surprise a character carries in source code. Any other has 7.
_BITS = {" ": 1, **dict.fromkeys("etaoinsr", 3), **dict.fromkeys("lcdpum_.,()\"'=:", 4)}
_BITS.update(dict.fromkeys("fhgby01-/*", 5))
_RARE_ENOUGH = 20
_MOST_BRANCHES = 16
_MOST_NEEDLES = 3
_LONG_RUN = 6


def is_literal(pattern: str) -> bool:
    """Whether it is only words to choose from, which cannot backtrack."""
    return bool(_LITERALS.fullmatch(pattern))


class Branch:
    """One alternative. It can only match in bytes that hold all of its needles."""

    def __init__(self, nodes: list[Node], expression: re.Pattern[str], engine: Any) -> None:
        self.expression = expression
        runs = sorted(_runs(nodes), key=_rarity, reverse=True)[:_MOST_NEEDLES]
        # Each needle has the table that the bytes first go through, if any.
        self.needles = [_needle(run) for run in runs]
        spans = [n for n in nodes if n.kind == "set" and n.low >= _LONG_RUN]
        if spans and _best(nodes) < _RARE_ENOUGH:
            self.needles += _span_needle(max(spans, key=lambda node: node.low), engine)


class Plan:
    def __init__(self, pattern: str, ignore_case: bool, multiline: bool) -> None:
        self.multiline = multiline
        self._engine = re if is_literal(pattern) else _best_engine()
        try:
            parsed = Parser(pattern, ignore_case, multiline)
            self.keeps_returns = parsed.names_return
            if parsed.properties and self._engine is re:
                raise _needs_regex(parsed.properties[0])
            self.branches = self._branches(parsed)
        except (ValueError, OverflowError, self._engine.error) as error:
            problem = getattr(error, "msg", str(error))
            if self._engine is re and ("look-behind" in problem or "?>" in problem):
                raise _needs_regex("This look-behind or atomic group") from None
            raise Refusal(f"The pattern is not valid: {problem}.", "pattern") from None

    def _branches(self, parsed: Parser) -> list[Branch]:
        if self.multiline or parsed.rigid:
            whole = self._compile("|".join(map(render, parsed.branches)))
            choices = [choice for nodes in parsed.branches for choice in _choices(_flat(nodes))]
            return [Branch(nodes, whole, self._engine) for nodes in choices]
        choices = [_trim(choice) for nodes in parsed.branches for choice in _choices(_trim(nodes))]
        start = render if self._engine is re else _from_rarest
        return [Branch(nodes, self._compile(start(nodes)), self._engine) for nodes in choices]

    def _compile(self, source: str) -> re.Pattern[str]:
        # Taking the rest of the line gives one match a line, and its end names the line.
        source = source if self.multiline else f"(?:{source}).*"
        expression: re.Pattern[str] = self._engine.compile(source, self._engine.MULTILINE)
        return expression

    def candidates(self, data: bytes) -> list[re.Pattern[str]]:
        """The expressions that may match in `data`. Most files end here."""
        found = []
        lowered = None
        for branch in self.branches:
            for needle, table in branch.needles:
                if table is None:
                    view = data
                elif table is _LOWER:
                    view = lowered = lowered or _lower(data)
                else:
                    view = data.translate(table)
                if needle not in view:
                    break
            else:
                if branch.expression not in found:
                    found.append(branch.expression)
        return found


_LOWER = bytes(range(256)).lower()


def _lower(data: bytes) -> bytes:
    if not data.isascii():  # two letters outside ASCII have another case inside it
        data = data.replace("\u017f".encode(), b"s").replace("\u212a".encode(), b"k")
    return data.lower()


def _best_engine() -> Any:
    try:
        import regex
    except ImportError:
        return re
    return regex


def _needs_regex(what: str) -> Refusal:
    problem = f"{what} needs the Python package regex, which this workspace lacks."
    return Refusal(f"{problem} Write the pattern without it, or install regex there.", "pattern")


def _flat(nodes: list[Node]) -> list[Node]:
    flat = []
    for node in nodes:
        plain = node.kind == "group" and node.once and len(node.branches) == 1
        flat += _flat(node.branches[0]) if plain else [node]
    return flat


def _trim(nodes: list[Node]) -> list[Node]:
    """Repeats at either end, cut to their least: a line holds `\\w+=.*` if it holds `\\w=`."""
    nodes = _flat(nodes)
    for end in (0, -1):
        while nodes and nodes[end].low != nodes[end].high:
            nodes[end] = copy(nodes[end])
            nodes[end].high = nodes[end].low
            nodes = _flat([node for node in nodes if node.high != 0])
    return nodes


def _choices(nodes: list[Node], room: int = _MOST_BRANCHES) -> list[list[Node]]:
    """Spreads `a(b|c)` into `ab` and `ac`, where that gives much rarer literals."""
    if (best := _best(nodes)) < _RARE_ENOUGH:
        for at, node in enumerate(nodes):
            if node.kind == "group" and node.once and len(node.branches) <= room:
                spread = [nodes[:at] + _flat(inner) + nodes[at + 1 :] for inner in node.branches]
                if min(map(_best, spread)) > best + 6:
                    return [c for one in spread for c in _choices(one, room // len(spread))]
    return [nodes]


def _is_needle(node: Node) -> bool:
    char = node.source
    if node.kind != "char" or not node.low or char in "\n\ufffd" or "\ud800" <= char <= "\udfff":
        return False  # these may be other bytes in the file
    return not node.fold or char.isascii() or char.lower() == char.upper()


def _runs(nodes: list[Node]) -> list[list[Node]]:
    """The stretches of literal text that every match holds."""
    runs: list[list[Node]] = [[]]
    for node in nodes:
        if not _is_needle(node):
            runs.append([])
            continue
        runs[-1].append(node)
        if node.low != node.high:
            runs.append([])
    return [run for run in runs if run]


def _rarity(run: list[Node]) -> int:
    return sum(_BITS.get(n.source.lower() if n.fold else n.source, 7) * n.low for n in run)


def _best(nodes: list[Node]) -> int:
    return max(map(_rarity, _runs(nodes)), default=0)


def _needle(run: list[Node]) -> tuple[bytes, bytes | None]:
    text = "".join(node.source * node.low for node in run).encode()
    if any(node.fold for node in run) and text.lower() != text.upper():
        return text.lower(), _LOWER
    return text, None


def _span_needle(node: Node, engine: Any) -> list[tuple[bytes, bytes | None]]:
    """For `[0-9a-f]{40}`: forty marks, in bytes whose possible members are marked."""
    fits = engine.compile(node.source, engine.IGNORECASE if node.fold else 0).match
    table = bytes(code > 127 or bool(fits(chr(code))) for code in range(256))
    return [] if table[10] and not table[13] else [(b"\1" * node.low, table)]


def _from_rarest(nodes: list[Node]) -> str:
    """Starts at the rarest literal and looks behind for the rest, which only `regex` can do."""
    if not (runs := _runs(nodes)):
        return render(nodes)
    run = max(runs, key=_rarity)
    start = nodes.index(run[0])
    end = start + next((at for at, node in enumerate(run) if node.low != node.high), len(run))
    if start in (0, end):
        return render(nodes)
    return f"{render(nodes[start:end])}(?<={render(nodes[:end])}){render(nodes[end:])}"
