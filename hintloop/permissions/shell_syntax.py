"""The former name of `commands.syntax`."""

from hintloop.permissions.commands.syntax import (
    Command,
    Compound,
    Pipeline,
    Script,
    parse,
    walk,
    words_of,
)

__all__ = ["Command", "Compound", "Pipeline", "Script", "parse", "walk", "words_of"]
