"""Translates events, and a saved history, into the protocol's updates."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from acp import schema

from hintloop import HintloopError, SystemState, ToolResult, events
from hintloop.acp import cards
from hintloop.messages import Json, text_of
from hintloop.text import printable

Update = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.AgentThoughtChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
    | schema.AgentPlanUpdate
    | schema.CurrentModeUpdate
    | schema.UsageUpdate
)


class Translator:
    """For one run. A sub-agent's calls are shown, and its words only as its report."""

    def __init__(self, state: SystemState) -> None:
        self._state = state
        self._paths: dict[str, str] = {}  # of the calls that name a file
        self._output: dict[str, str] = {}  # so far, since each update replaces the last

    def updates(self, event: events.Event) -> Iterator[Update]:
        match event:
            case events.TextDelta(parent_call_id=None):
                yield _said(event.delta)
            case events.ThinkingDelta(parent_call_id=None):
                yield _thought(event.delta)
            case events.ToolCall():
                yield self._start(_id(event), event.tool, event.input)
            case events.ToolExecutionStart():
                self._locate(_id(event), event.tool, event.input)  # the shell may have moved
                yield _progress(_id(event), status="in_progress")
            case events.ToolOutputDelta():
                so_far = (self._output.get(_id(event), "") + event.delta)[-cards.MAX_SHOWN :]
                self._output[_id(event)] = so_far
                yield _progress(_id(event), content=cards.output(so_far))
            case events.ToolExecutionComplete():
                yield self._finish(event)
                if event.tool == "TodoWrite" and event.success and not event.parent_call_id:
                    yield _plan(event.result["todos"])
            case events.Notice():
                yield _aside(event.message)
            case events.Retry(parent_call_id=None):  # what was streamed cannot be taken back
                yield _aside(f"{event.reason} The reply starts again in {event.delay:.0f} s.")
            case events.Compaction(parent_call_id=None):
                yield _aside("Older turns were summarised, to make room.")

    def _locate(self, call_id: str, tool: str, params: Json) -> str | None:
        if cards.kind(tool) in ("read", "edit") and (name := cards.subject(tool, params)):
            with suppress(HintloopError, ValueError):  # no path at all, as the call will report
                self._paths[call_id] = os.path.normpath(self._state.resolve(name))
        return self._paths.get(call_id)

    def _start(self, call_id: str, tool: str, params: Json) -> schema.ToolCallStart:
        path = self._locate(call_id, tool, params)
        about = self._state.display(path) if path else cards.subject(tool, params)
        return schema.ToolCallStart(
            session_update="tool_call",
            tool_call_id=call_id,
            title=cards.title(tool, about),
            kind=cards.kind(tool),
            status="pending",
            locations=[schema.ToolCallLocation(path=path)] if path else [],
            raw_input=params,
        )

    def _finish(self, event: events.ToolExecutionComplete) -> schema.ToolCallProgress:
        call_id, result = _id(event), event.result
        self._output.pop(call_id, None)
        if (path := self._paths.pop(call_id, None)) and result.get("diff"):
            content = cards.diff(path, result["diff"])
        elif event.success and event.tool == "ExitPlanMode":
            content = [cards.text(result["plan"])]
        elif event.success and event.tool == "TodoWrite":
            content = []
        else:
            content = cards.output(_readable(result))
        failed = not event.success or result.get("exit_code")
        return _progress(call_id, status="failed" if failed else "completed", content=content)

    def approval(self, request: events.ApprovalRequest) -> schema.ToolCallUpdate:
        """Nothing that the user is asked to allow is cut short."""
        call = self._start(_id(request), request.tool, request.input)
        planning = request.tool == "ExitPlanMode"
        summary = request.summary if planning else cards.fenced(printable(request.summary))
        content: list[Any] = [cards.text(f"{summary}\n\n{cards.escaped(request.reason)}".strip())]
        if request.diff and (path := self._paths.get(call.tool_call_id)):
            content += cards.diff(path, request.diff)
        shown = {name: getattr(call, name) for name in ("title", "kind", "locations", "raw_input")}
        return schema.ToolCallUpdate(tool_call_id=call.tool_call_id, content=content, **shown)

    def mode(self, mode: str) -> Update:
        return schema.CurrentModeUpdate(session_update="current_mode_update", current_mode_id=mode)

    def usage(self, context: Mapping[str, int | None], cost: float | None) -> Iterator[Update]:
        if window := context["window"]:
            yield schema.UsageUpdate(
                session_update="usage_update",
                used=context["total"] or 0,
                size=window,
                cost=None if cost is None else schema.Cost(amount=cost, currency="USD"),
            )

    def history(self, messages: Sequence[Json]) -> Iterator[Update]:
        for message in messages:
            content = message["content"]
            if message["role"] == "user":
                yield from map(_typed, content)
            elif message["role"] == "assistant":
                yield from filter(None, map(self._replied, content))
            elif message["role"] == "tool":
                status = "failed" if message.get("is_error") else "completed"
                shown = cards.output(text_of(content))
                yield _progress(message["call_id"], status=status, content=shown)
        if self._state.todos:
            yield _plan(self._state.todos)

    def _replied(self, block: Json) -> Update | None:
        if block["type"] == "tool_call":
            return self._start(block["id"], block["name"], block["input"])
        if not block.get("text"):
            return None
        return _thought(block["text"]) if block["type"] == "reasoning" else _said(block["text"])


def _id(event: events.Event) -> str:
    """A sub-agent's ids are unique only within it."""
    return "/".join(filter(None, (event.parent_call_id, event["call_id"])))


def _readable(result: Json) -> str:
    main = [result[key] for key in ("error", "output", "content") if key in result]
    if isinstance(result.get("matches"), list):
        main += result["matches"]
    if result.get("exit_code"):
        main.append(f"[exit code {result['exit_code']}]")
    if not main:
        return ToolResult(True, result).to_text()
    return "\n".join(str(part).removesuffix("\n") for part in main)


def _typed(block: Json) -> Update:
    content: Any = (
        schema.ImageContentBlock(type="image", data=block["data"], mime_type=block["media_type"])
        if block["type"] == "image"
        else cards.block(block["text"])
    )
    return schema.UserMessageChunk(session_update="user_message_chunk", content=content)


def _said(text: str) -> Update:
    return schema.AgentMessageChunk(session_update="agent_message_chunk", content=cards.block(text))


def _thought(text: str) -> Update:
    return schema.AgentThoughtChunk(session_update="agent_thought_chunk", content=cards.block(text))


def _aside(text: str) -> Update:
    return _said(f"\n\n> {cards.escaped(' '.join(text.split()))}\n\n")


def _progress(call_id: str, **fields: Any) -> schema.ToolCallProgress:
    return schema.ToolCallProgress(
        session_update="tool_call_update", tool_call_id=call_id, **fields
    )


def _plan(todos: Sequence[Mapping[str, Any]]) -> Update:
    entries = [
        schema.PlanEntry(content=todo["content"], status=todo["status"], priority="medium")
        for todo in todos
    ]
    return schema.AgentPlanUpdate(session_update="plan", entries=entries)
