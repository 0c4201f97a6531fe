"""Runs the hooks of each moment, in order. One that fails blocks, where blocking prevents harm."""

import logging
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from hintloop.errors import Blocked, ConfigError, ToolError
from hintloop.hooks import MOMENTS, Hook, HookCall, HookResult, Moment
from hintloop.loop.hook_commands import CommandHook
from hintloop.messages import Json
from hintloop.runtime import in_cancellable_thread
from hintloop.text import defuse_tags, shorten, to_json
from hintloop.tools.result import ToolResult

if TYPE_CHECKING:
    from hintloop.loop.context import RunContext

logger = logging.getLogger(__name__)

_CONTEXT_CHARACTERS = 10_000


class HookRunner:
    def __init__(self, *sources: Any) -> None:
        self._hooks: dict[str, list[Hook]] = {moment: [] for moment in MOMENTS}
        for source in filter(None, sources):
            if not isinstance(source, Mapping) or source.keys() - set(MOMENTS):
                raise ConfigError(f"hooks must map some of {', '.join(MOMENTS)} to hooks.")
            for moment, given in source.items():
                entries = given if isinstance(given, list | tuple) else [given]
                self._hooks[moment] += [e if callable(e) else CommandHook.read(e) for e in entries]

    def has(self, moment: Moment) -> bool:
        return bool(self._hooks[moment])

    async def on_prompt(self, context: "RunContext", text: str) -> tuple[str, list[str]]:
        call, notes, block = await self._run(context, "prompt", text=text)
        if block:
            raise Blocked(f"A hook blocked the prompt: {block}")
        return call.text, notes

    async def before_tool(
        self, context: "RunContext", tool: str, params: Json
    ) -> tuple[Json, list[str]]:
        call, notes, block = await self._run(context, "before_tool", tool=tool, input=params)
        if block:
            raise ToolError(f"A hook blocked this call: {block}")
        return call.input, notes

    async def after_tool(
        self, context: "RunContext", tool: str, params: Json, result: ToolResult, notes: list[str]
    ) -> ToolResult:
        fields = {"tool": tool, "input": params, "result": result.to_dict()}
        _, more, block = await self._run(context, "after_tool", **fields)
        if block:
            result = ToolResult.failure(f"The call ran, but a hook withheld its result: {block}")
        if notes := notes + more:
            text = result.to_text().removeprefix(f"Error: {result.error}").strip()
            result = replace(result, text="\n\n".join(filter(None, [text, *notes])))
        return result

    async def on_end(self, context: "RunContext", status: str, text: str) -> str | None:
        """The reason why the model should go on, if a hook has one."""
        _, notes, block = await self._run(context, "run_end", status=status, text=text)
        for note in notes:
            context.root.state.hints.tell(note)
        return block

    async def _run(
        self, context: "RunContext", moment: Moment, **fields: Any
    ) -> tuple[HookCall, list[str], str | None]:
        session, notes = context.root, list[str]()
        about = (session.conversation.id, session.state.project)
        call = HookCall(moment, *about, parent_call_id=context.parent_call_id, **fields)
        hide = session.state.secrets.hide
        for hook in self._hooks[moment]:
            try:
                said = await _ask(context, hook, deepcopy(call))
                call = _changed(call, said.input)
            except Exception as error:
                logger.error(
                    "A %s hook raised:\n%s", moment, session.state.secrets.traceback(error)
                )
                if moment != "run_end":
                    return call, notes, hide(f"it failed with {type(error).__name__}: {error}")
                session.state.notices.append(f"A run_end hook failed: {error}")
                continue
            if said.context:
                note = shorten(hide(str(said.context)), _CONTEXT_CHARACTERS)
                notes.append(defuse_tags(f"From a hook of the user's: {note}"))
            if said.block:
                return call, notes, hide(str(said.block))
        return call, notes, None


async def _ask(context: "RunContext", hook: Hook, call: HookCall) -> HookResult:
    if isinstance(hook, CommandHook):
        said = await in_cancellable_thread(partial(hook, call))
    else:
        said = await context.caller(hook, call)
    if said is None or isinstance(said, dict):
        return HookResult(**(said or {}))
    if not isinstance(said, HookResult):
        raise TypeError(f"a hook returns a HookResult, a dict or None, not {type(said).__name__}")
    return said


def _changed(call: HookCall, new: object) -> HookCall:
    if new is None:
        return call
    if call.moment == "prompt" and isinstance(new, str) and new.strip():
        return replace(call, text=new)
    if call.moment == "before_tool" and isinstance(new, dict):
        return replace(call, input=to_json(new))
    raise TypeError("input is text for a prompt hook, and a dict for a before_tool hook")
