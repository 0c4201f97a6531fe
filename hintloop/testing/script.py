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


@dataclass(frozen=True)
class Break:
    """Sends the first `after` events of a reply, and then fails. A negative count is from the end.

    `end` closes the stream as if all were well, `drop` cuts the connection, `error` sends an error
    event, `garbage` sends half an event, and `stall` sends nothing more.
    """

    reply: Reply | str | Call | list[Call]
    after: int
    how: Literal["end", "drop", "error", "garbage", "stall"] = "drop"


@dataclass(frozen=True)
class Raw:
    """A body of your own, whole or in the pieces in which it is to arrive."""

    body: bytes | Sequence[bytes]
    status: int = 200
    content_type: str = "text/event-stream"
    headers: Mapping[str, str] = field(default_factory=dict)


# Text, a call or a list of calls is short for a `Reply`. A function gets the request's body.
Action = Reply | Fail | Stall | Break | Raw | str | Call | list[Call]
Step = Action | Callable[[Json], Action]


def as_reply(action: Reply | str | Call | list[Call]) -> Reply:
    if isinstance(action, Reply):
        return action
    if isinstance(action, str):
        return Reply(action)
    return Reply(calls=[action] if isinstance(action, Call) else action)
