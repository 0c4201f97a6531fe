"""Splits a source file at its definitions."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePath

from hintloop.errors import HintloopError
from hintloop.tools.files.grammars import GRAMMARS
from hintloop.tools.files.outlines import Symbol, outline
from hintloop.tools.optional.code_index.words import words

_WITHOUT_GRAMMAR = (
    "astro bash clj cljs cmake cu dart el elm erl ex exs f90 fs gradle graphql groovy hs jl lisp "
    "lua m ml mm nim nix pl pm proto ps1 pyx r scala scm sh sol sql sv svelte tf v vue zig zsh"
)
SUFFIXES = sorted({*GRAMMARS, *(f".{ending}" for ending in _WITHOUT_GRAMMAR.split())})
MOST_LINES = 60
_SMALL_LINES = 12  # a definition this short keeps those inside it
_MINIFIED_WIDTH = 500  # of the average line
_MOST_WORDS = 200  # given to the model
_PREAMBLE = ("@", "#", "//", "/*", "*", "[")  # decorators, comments and attributes

Chain = tuple[Symbol, ...]  # a definition, after those around it


@dataclass(frozen=True)
class Chunk:
    line: int
    end_line: int
    title: str  # its signature, after those of the definitions around it
    text: str

    def passage(self, path: str) -> str:
        """What is embedded. Punctuation would use up the few tokens that a small model reads."""
        around = self.title.rpartition(" > ")[0]
        return " ".join(words(f"{PurePath(path).stem} {around} {self.text}")[:_MOST_WORDS])


def split(text: str, path: str) -> list[Chunk]:
    """Each line is in one chunk at most. A binary or minified file has none."""
    lines = [line.removesuffix("\r").replace("\r", " ") for line in text.split("\n")]
    if "\0" in text or len(text) > _MINIFIED_WIDTH * (len(lines) + 10):
        return []
    chunks = []
    owners = _owners(lines, _symbols(lines, path))
    for owner, run in groupby(range(len(lines)), owners.__getitem__):
        title = " > ".join(symbol.signature for symbol in owner)
        numbers = list(run)
        for start in range(0, len(numbers), MOST_LINES):
            if filled := [n for n in numbers[start : start + MOST_LINES] if lines[n].strip()]:
                body = "\n".join(lines[filled[0] : filled[-1] + 1])
                chunks.append(Chunk(filled[0] + 1, filled[-1] + 1, title, body))
    return [chunk for chunk in chunks if any(map(str.isalnum, chunk.text))]


def _symbols(lines: list[str], path: str) -> list[Symbol]:
    try:
        return outline("\n".join(lines), path)
    except HintloopError:  # no grammar, so the file is cut by length alone
        return []


def _owners(lines: list[str], symbols: list[Symbol]) -> list[Chain]:
    """For each line, the definitions that it is in."""
    owners: list[Chain] = [()] * len(lines)
    chain: Chain = ()
    for symbol in symbols:
        around = chain[: symbol.depth]
        chain = (*around, symbol)
        if around and around[-1].end_line - around[-1].line < _SMALL_LINES:
            continue
        first = _start(lines, owners, symbol.line - 1, around)
        owners[first : symbol.end_line] = [chain] * (symbol.end_line - first)
    return owners


def _start(lines: list[str], owners: list[Chain], first: int, around: Chain) -> int:
    """Where a definition begins, counting the comments and decorators just above it."""
    margin = _indent(lines[first]) + 1  # the stars of a block comment stand one further in
    for number in reversed(range(first)):
        text, outer = lines[number].lstrip(), _indent(lines[number]) <= margin
        if not text or owners[number] != around:
            break
        if outer and text.startswith(_PREAMBLE):
            first = number
        elif outer and not text.startswith((")", "}", "]")):  # which may end a long decorator
            break
    return first


def _indent(line: str) -> int:
    wide = line.expandtabs()
    return len(wide) - len(wide.lstrip())
