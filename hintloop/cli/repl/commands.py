"""The table of slash commands. `actions` and `reports` fill it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from hintloop.cli.repl.session import Session

Handler = Callable[[Session, str], Awaitable[None]]  # gets the text after the name


@dataclass(frozen=True)
class Command:
    handler: Handler
    argument: str  # its name, for /help
    in_run: bool  # False: it waits for the run to end

    @property
    def about(self) -> str:
        return (self.handler.__doc__ or "").rstrip(".")


COMMANDS: dict[str, Command] = {}
ALIASES = {"": "help", "clear": "reset", "new": "reset", "exit": "quit", "q": "quit"}


def command(name: str, argument: str = "", *, in_run: bool = False) -> Callable[[Handler], Handler]:
    """The handler's docstring is its line in /help."""

    def register(handler: Handler) -> Handler:
        COMMANDS[name] = Command(handler, argument, in_run)
        return handler

    return register
