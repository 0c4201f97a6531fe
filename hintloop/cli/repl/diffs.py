"""A unified diff, with line numbers and colour."""

import re
from collections.abc import Callable, Iterator

from rich.text import Text

from hintloop.cli.repl.view import BLANK, Line, plain
from hintloop.workspace.diffs import shared_start

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_COLOURS = {"+": "green", "-": "red", " ": "dim"}

Row = tuple[str, int, str]  # its sign, its line number and its text; a header has no sign


def _rows(diff: str) -> Iterator[Row]:
    """Counts each hunk's lines, since a removed `-- comment` looks like a header."""
    old = new = old_left = new_left = 0
    for line in diff.replace("\r\n", "\n").removesuffix("\n").split("\n"):
        sign = line[:1]
        if old_left + new_left > 0 and sign in _COLOURS:
            yield sign, old if sign == "-" else new, line[1:]
            old, old_left = old + (sign != "+"), old_left - (sign != "+")
            new, new_left = new + (sign != "-"), new_left - (sign != "-")
        elif hunk := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            yield "@", 0, ""
        else:
            yield "", 0, line


def tally(diff: str) -> str:
    signs = [sign for sign, _, _ in _rows(diff)]
    return " ".join(f"{sign}{signs.count(sign):,}" for sign in "+-" if sign in signs)


def draw(diff: str, *, names: bool = False, spell: Callable[[str], str] = str) -> Iterator[Line]:
    rows = list(_rows(diff))
    digits = len(str(max(number for _, number, _ in rows)))
    signs = "".join(sign or "h" for sign, _, _ in rows)
    partners: dict[int, int] = {}
    for pair in re.finditer(r"(?<!-)-\+(?!\+)", signs):  # one line in place of one other
        partners |= {pair.start(): pair.start() + 1, pair.start() + 1: pair.start()}
    for index, (sign, number, text) in enumerate(rows):
        if sign in _COLOURS:
            body = plain(spell(text), _COLOURS[sign])
            if index in partners:
                _mark_change(body, plain(spell(rows[partners[index]][2])).plain)
            lead = Text.assemble((f"  {number:>{digits}} ", "dim"), (f"{sign} ", _COLOURS[sign]))
            yield Line(body, lead)
        elif sign == "@" and signs[index - 1] in _COLOURS:
            yield Line(plain(f"  {'⋮':>{digits}}", "dim"))
        elif text.startswith("+++ ") and names:
            yield from (BLANK, Line(plain(_name(rows[index - 1][2], text), "bold")))
        elif text and not text.startswith(("--- ", "+++ ", "index ")):
            yield from _other_header(text, rows[index + 1 : index + 5])


def _other_header(text: str, following: list[Row]) -> Iterator[Line]:
    if not text.startswith(("diff ", "new file mode", "deleted file mode")):
        yield Line(plain(text, "dim"), "  ")
        return
    for _, _, later in following:
        if later.startswith("+++ "):  # which names the file
            return
        if later.startswith("diff "):
            break
    yield Line(plain(text, "dim"))


def _name(old: str, new: str) -> str:
    old, new = old[4:].rstrip("\t"), new[4:].rstrip("\t")
    if new == "/dev/null":
        return f"{old.removeprefix('a/')} (deleted)"
    return new.removeprefix("b/") + " (new)" * (old == "/dev/null")


def _mark_change(body: Text, other: str) -> None:
    """Makes the part that differs bold, if most of the line is the same."""
    own = body.plain
    start = shared_start(own, other)
    end = shared_start(own[start:][::-1], other[start:][::-1])
    if start + end > max(len(own), len(other)) / 2:
        body.stylize("bold underline", start, len(own) - end)
