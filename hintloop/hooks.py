"""What a hook is given, and what it may answer."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

Moment = Literal["prompt", "before_tool", "after_tool", "run_end"]
MOMENTS: tuple[Moment, ...] = get_args(Moment)


@dataclass(frozen=True)
class HookCall:
    moment: Moment
    conversation_id: str
    root: str  # the project's folder, or its address if it is not on this machine
    text: str = ""  # the prompt, or the model's last reply
    tool: str = ""
    input: dict[str, Any] = field(default_factory=dict)
    result: dict[str, Any] = field(default_factory=dict)  # has `error` if the call failed
    status: str = ""  # of a run that ends: completed, max_iterations or error
    parent_call_id: str | None = None  # in a sub-agent


@dataclass(frozen=True)
class HookResult:
    """A hook may also return a dict of these fields, or None."""

    block: str | None = None  # the reason
    input: dict[str, Any] | str | None = None  # in place of the call's input, or of the prompt
    context: str | None = None  # for the model to read as well


Hook = Callable[[HookCall], HookResult | dict[str, Any] | Awaitable[Any] | None]
