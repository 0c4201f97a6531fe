"""What a run reports. Each event is a frozen dataclass that also reads as a mapping."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, ClassVar, get_args, get_type_hints


@cache
def _field_names(cls: "type[Event]") -> tuple[str, ...]:
    return tuple(f.name for f in fields(cls) if f.name != "parent_call_id")


@dataclass(frozen=True)
class Event(Mapping[str, Any]):
    """The base of all events. Only a sub-agent's events have the key `parent_call_id`."""

    type: ClassVar[str]
    parent_call_id: str | None = field(default=None, kw_only=True, repr=False)

    def _keys(self) -> tuple[str, ...]:
        keys = ("type", *_field_names(self.__class__))
        return (*keys, "parent_call_id") if self.parent_call_id else keys

    def __getitem__(self, key: str) -> Any:
        if key not in self._keys():
            raise KeyError(key)
        return getattr(self, key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys())

    def __len__(self) -> int:
        return len(self._keys())

    def to_dict(self) -> dict[str, Any]:
        """A JSON-safe copy."""
        return {key: deepcopy(getattr(self, key)) for key in self._keys()}


@dataclass(frozen=True)
class UserMessage(Event):
    """A prompt, or steering text, has joined the conversation."""

    type: ClassVar[str] = "user_message"
    content: str


@dataclass(frozen=True)
class IterationStart(Event):
    """One model request and its tool calls begin. Iterations count from 1."""

    type: ClassVar[str] = "iteration_start"
    iteration: int


@dataclass(frozen=True)
class IterationEnd(Event):
    """Every call of the iteration has its result."""

    type: ClassVar[str] = "iteration_end"
    iteration: int


@dataclass(frozen=True)
class SystemHint(Event):
    """The hint that ends the next request, and the kinds of warning in it."""

    type: ClassVar[str] = "system_hint"
    text: str
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class TextDelta(Event):
    """More of the model's reply."""

    type: ClassVar[str] = "text_delta"
    delta: str


@dataclass(frozen=True)
class ThinkingDelta(Event):
    """More of the model's reasoning."""

    type: ClassVar[str] = "thinking_delta"
    delta: str


@dataclass(frozen=True)
class ToolCallDelta(Event):
    """More of a call's arguments, as raw JSON text."""

    type: ClassVar[str] = "tool_call_delta"
    call_id: str
    tool: str
    delta: str


@dataclass(frozen=True)
class ToolCall(Event):
    """The model asked for a tool. A `tool_execution_complete` always follows."""

    type: ClassVar[str] = "tool_call"
    call_id: str
    tool: str
    input: dict[str, Any]


@dataclass(frozen=True)
class ApprovalRequest(Event):
    """A call needs a yes. Give it with `agent.respond(id, allow=True)`."""

    type: ClassVar[str] = "approval_request"
    id: str
    call_id: str
    tool: str
    input: dict[str, Any]
    summary: str
    diff: str | None = None
    reason: str = ""
    rules: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Question(Event):
    """The AskUser tool wants an answer. Give it with `agent.answer(id, text)`."""

    type: ClassVar[str] = "question"
    id: str
    call_id: str
    question: str
    choices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ToolExecutionStart(Event):
    """The tool starts when the consumer asks for the next event."""

    type: ClassVar[str] = "tool_execution_start"
    call_id: str
    tool: str
    input: dict[str, Any]


@dataclass(frozen=True)
class ToolOutputDelta(Event):
    """Live output of a running tool."""

    type: ClassVar[str] = "tool_output_delta"
    call_id: str
    delta: str


@dataclass(frozen=True)
class ToolExecutionComplete(Event):
    """The one result of a call, whether it ran or not."""

    type: ClassVar[str] = "tool_execution_complete"
    call_id: str
    tool: str
    success: bool
    result: dict[str, Any]


@dataclass(frozen=True)
class Usage(Event):
    """Tokens and US dollars. `input_tokens` includes cached ones; an unknown cost is None."""

    type: ClassVar[str] = "usage"
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.output_tokens + other.output_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
        )


@dataclass(frozen=True)
class Retry(Event):
    """The request failed and goes again in `delay` seconds. Its deltas so far are void."""

    type: ClassVar[str] = "retry"
    attempt: int
    delay: float
    reason: str


@dataclass(frozen=True)
class Compaction(Event):
    """Older turns were replaced by a summary."""

    type: ClassVar[str] = "compaction"
    tokens_before: int
    tokens_after: int


@dataclass(frozen=True)
class Notice(Event):
    """Something that the user should know, which does not stop the run."""

    type: ClassVar[str] = "notice"
    message: str


@dataclass(frozen=True)
class Done(Event):
    """The model finished, with this last reply."""

    type: ClassVar[str] = "done"
    text: str


@dataclass(frozen=True)
class Error(Event):
    """The run failed. The conversation is intact, and the next run can go on with it."""

    type: ClassVar[str] = "error"
    error: str
    kind: str


@dataclass(frozen=True)
class MaxIterationsReached(Event):
    """The run used all its iterations. `run()` with no prompt carries on."""

    type: ClassVar[str] = "max_iterations_reached"
    max_iterations: int


@dataclass(frozen=True)
class Cancelled(Event):
    """The run was stopped, and has cleaned up."""

    type: ClassVar[str] = "cancelled"


Delta = TextDelta | ThinkingDelta | ToolCallDelta | ToolOutputDelta
Ending = Done | Error | MaxIterationsReached | Cancelled
DELTAS = frozenset(get_args(Delta))  # `isinstance` is slow for a mapping, and deltas are many
Emit = Callable[[Event], Awaitable[None]]

NO_USAGE = Usage(cost=0.0)


def json_schema() -> dict[str, Any]:
    """The JSON Schema of `to_dict()` of every event, for front ends in other languages."""
    from pydantic import TypeAdapter

    definitions = {}
    for cls in (cls for cls in Event.__subclasses__() if cls.__module__ == __name__):
        own = {
            name: TypeAdapter(get_type_hints(cls)[name]).json_schema() for name in _field_names(cls)
        }
        definitions[cls.__name__] = {
            "description": cls.__doc__,
            "type": "object",
            "properties": {
                "type": {"const": cls.type},
                **own,
                "parent_call_id": {"type": "string"},
            },
            "required": ["type", *own],
        }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "HintloopEvent",
        "oneOf": [{"$ref": f"#/$defs/{name}"} for name in definitions],
        "$defs": definitions,
    }
