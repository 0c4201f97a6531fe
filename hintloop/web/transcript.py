"""A conversation as AG-UI messages. Each change is also published, as the events that make it."""

import json
from collections.abc import Callable, Sequence
from typing import Any
from uuid import uuid4

from hintloop import events
from hintloop.messages import Json
from hintloop.presentation import call_key, notice_text, replay
from hintloop.text import shorten, to_json
from hintloop.web.stream import TextChunk, Update

MAX_SHOWN = 20_000  # characters of each text in a tool's result


class Transcript:
    def __init__(self, publish: Callable[[Update], None], resend: Callable[[], None]) -> None:
        self.messages: dict[str, Json] = {}
        self._publish, self._resend = publish, resend
        self._arriving: dict[str, str] = {}  # the reply's message ids so far, by role
        self._unanswered: set[str] = set()
        self._results: dict[str, str] = {}  # by call, so that diffs outlast an undo and a redo

    def follow(self, event: events.Event) -> None:
        if event.parent_call_id:
            self._follow_subagent(event.parent_call_id, event)
            return
        match event:
            case events.TextDelta(delta=text):
                self._extend("assistant", text)
            case events.ThinkingDelta(delta=text):
                self._extend("reasoning", text)
            case events.ToolCall():
                self._call(event.call_id, event.tool, event.input)
            case events.ToolExecutionComplete():
                self._result(event.call_id, event.result)
            case events.IterationStart():
                self._arriving.clear()
            case events.Retry():
                self.remove(*self._arriving.values())
                self._arriving.clear()
                self.notice(notice_text(event))
            case events.Compaction() | events.Notice():
                self.notice(notice_text(event))

    def _follow_subagent(self, parent: str, event: events.Event) -> None:
        """Only its calls: its report is the result of the parent's call."""
        if isinstance(event, events.ToolCall):
            step = {"parentCallId": parent, "tool": event.tool, "input": event.input}
            self.activity("step", step, call_key(event))
        elif isinstance(event, events.ToolExecutionComplete):
            known = self.messages[call_key(event)]
            self.activity("step", known["content"] | {"result": _clip(event.result)}, known["id"])
        elif isinstance(event, events.Notice):
            self.notice(event.message)

    def say(self, role: str, text: str, message_id: str | None = None) -> None:
        message_id = message_id or uuid4().hex
        self.messages[message_id] = {"id": message_id, "role": role, "content": text}
        self._publish(TextChunk(message_id, role, text))

    def reword(self, message_id: str, text: str) -> None:
        if self.messages[message_id]["content"] != text:
            self.messages[message_id]["content"] = text
            self._resend()

    def remove(self, *message_ids: str) -> None:
        for message_id in message_ids:
            self.messages.pop(message_id, None)
            self._resend()

    def notice(self, text: str, kind: str = "notice") -> None:
        self.activity("notice", {"text": text, "kind": kind})

    def activity(self, kind: str, content: Json, message_id: str | None = None) -> None:
        message_id = message_id or uuid4().hex
        fields = {"activityType": kind, "content": content}
        self.messages[message_id] = {"id": message_id, "role": "activity", **fields}
        self._publish({"type": "ACTIVITY_SNAPSHOT", "messageId": message_id, **fields})

    def _extend(self, role: str, text: str) -> None:
        if not text:
            return
        message_id = self._arriving.setdefault(role, uuid4().hex)
        message = self.messages.setdefault(message_id, {"id": message_id, "role": role})
        message["content"] = message.get("content", "") + text
        self._publish(TextChunk(message_id, role, text))

    def _call(self, call_id: str, tool: str, params: Json) -> None:
        if call_id in self._unanswered:  # a run that carries on announces its calls again
            return
        self._unanswered.add(call_id)
        parent, arguments = self._arriving.setdefault("assistant", uuid4().hex), json.dumps(params)
        message = self.messages.setdefault(parent, {"id": parent, "role": "assistant"})
        message.setdefault("toolCalls", []).append(
            {"id": call_id, "type": "function", "function": {"name": tool, "arguments": arguments}}
        )
        call = {"toolCallId": call_id}
        start = {"toolCallName": tool, "parentMessageId": parent}
        self._publish({"type": "TOOL_CALL_START", **call, **start})
        self._publish({"type": "TOOL_CALL_ARGS", **call, "delta": arguments})
        self._publish({"type": "TOOL_CALL_END", **call})

    def _result(self, call_id: str, result: Json) -> None:
        self._unanswered.discard(call_id)
        message_id = uuid4().hex
        content = self._results[call_id] = json.dumps(_clip(result))
        fields = {"role": "tool", "toolCallId": call_id, "content": content}
        self.messages[message_id] = {"id": message_id, **fields}
        self._publish({"type": "TOOL_CALL_RESULT", "messageId": message_id, **fields})

    def load(self, history: Sequence[Any]) -> None:
        """Starts again from `CodingAgent.messages`, which has only the text of each result."""
        self._resend()
        self.messages = {}
        self._unanswered.clear()
        for event in replay(history):
            if isinstance(event, events.UserMessage):
                self.say("user", event.content)
            elif isinstance(event, events.ToolExecutionComplete) and event.call_id in self._results:
                self._result(event.call_id, json.loads(self._results[event.call_id]))
            else:
                self.follow(event)
        self._arriving.clear()


def _clip(result: Json) -> Json:
    clipped: Json = to_json(result, lambda text: shorten(text, MAX_SHOWN))
    return clipped
