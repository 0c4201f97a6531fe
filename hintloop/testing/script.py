"""What the scripted model does with a request."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from hintloop.messages import Json


@dataclass(frozen=True)
class Call:
    """A tool call. Text as `input` is sent as it is, so it can be broken JSON."""

    name: str
    input: Json | str = field(default_factory=dict)
    id: str | None = None

    @property
    def arguments(self) -> str:
        return self.input if isinstance(self.input, str) else json.dumps(self.input)


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    thinking: str = ""  # signed, and must come back unchanged
    stop: Literal["end", "length", "refusal"] = "end"


@dataclass(frozen=True)
class Fail:
    """An HTTP error."""

    status: int
    message: str = "The script fails here."
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Stall:
    """Streams `text`, and then nothing until the client leaves."""

    text: str = ""


# Text, a call or a list of calls is short for a `Reply`. A function gets the request's body.
Action = Reply | Fail | Stall | str | Call | list[Call]
Step = Action | Callable[[Json], Action]


def as_reply(action: Reply | str | Call | list[Call]) -> Reply:
    if isinstance(action, Reply):
        return action
    if isinstance(action, str):
        return Reply(action)
    return Reply(calls=[action] if isinstance(action, Call) else action)
