"""Splits a program's arguments into options and operands, the way that getopt does."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Arguments:
    options: list[tuple[str, str | None]]
    operands: list[str]

    def has(self, names: str) -> bool:
        """Whether any of these options is given. A long one also counts when it is shortened."""
        return any(_is_one_of(option, names.split()) for option, _ in self.options)

    def only(self, names: str) -> bool:
        return all(option in names.split() for option, _ in self.options)

    def values(self, names: str) -> list[str]:
        return [value or "" for option, value in self.options if _is_one_of(option, names.split())]


def _is_one_of(option: str, names: list[str]) -> bool:
    return any(name.startswith(option) if option[:2] == "--" else name == option for name in names)


def split(args: Sequence[str], valued: str = "", *, stop: bool = False) -> Arguments:
    """`valued` lists the options that take a value. With `stop`, an operand ends the options."""
    takes, rest, found = valued.split(), iter(args), Arguments([], [])
    for arg in rest:
        if arg == "--":
            found.operands.extend(rest)
        elif arg.startswith("--"):
            name, equals, value = arg.partition("=")
            given = value if equals else next(rest, "") if name in takes else None
            found.options.append((name, given))
        elif arg.startswith("-") and arg != "-":
            for after, letter in enumerate(arg[1:], 2):
                if f"-{letter}" in takes:
                    found.options.append((f"-{letter}", arg[after:] or next(rest, "")))
                    break
                found.options.append((f"-{letter}", None))
        else:
            found.operands.extend([arg, *rest] if stop else [arg])
    return found
