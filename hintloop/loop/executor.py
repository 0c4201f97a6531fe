"""The one road to a side effect: validate, authorise, checkpoint, execute, record."""

import asyncio
from collections.abc import Awaitable, Sequence
from concurrent.futures import Future
from inspect import isawaitable

from hintloop.errors import ToolError
from hintloop.events import (
    Event,
    ToolCall,
    ToolExecutionComplete,
    ToolExecutionStart,
    ToolOutputDelta,
)
from hintloop.loop.authorise import Refused, ToolUse, approve, judge, prepare
from hintloop.loop.call_host import CallHost, Delegate
from hintloop.loop.context import RunContext
from hintloop.loop.session import Session
from hintloop.messages import CallBlock, Json, unanswered_calls
from hintloop.runtime import current_token, in_thread, result_of, result_within
from hintloop.text import to_json
from hintloop.tools.base import as_result
from hintloop.tools.result import ToolResult

MAX_PARALLEL = 8
# How long a cancelled call may take to return. Ours stop at once, but must finish a write.
_OUR_GRACE, _THEIR_GRACE = 3.0, 0.05
SCAN_GRACE = 0.02  # for a checkpoint, which goes on if it takes longer


class Executor:
    def __init__(self, session: Session, context: RunContext, delegate: Delegate) -> None:
        self._session, self._context, self._delegate = session, context, delegate
        self._announced: set[str] = set()

    async def run(self, calls: Sequence[CallBlock]) -> None:
        """Neighbouring read-only calls run side by side, and the others in order."""
        session, context = self._session, self._context
        for call in calls:
            await context.emit(self._announce(call))
        readers: list[ToolUse] = []  # cleared to run, and not yet run
        for call in calls:
            try:
                use = await prepare(session, context, call)
                if not use.read_only:
                    await self._drain(readers)
                # Judged only now, since an earlier call may have moved the shell or a link.
                request = await judge(session, use)
                if request and session.approvals.wait:  # the run may end here, and forget a yes
                    await self._drain(readers)
                await approve(session, context, use, request)
            except Refused as refusal:
                await context.emit(self._record(call, refusal.result))
                continue
            if use.read_only:
                readers.append(use)
            else:
                await self._execute(use)
        await self._drain(readers)

    async def _drain(self, readers: list[ToolUse]) -> None:
        batch = readers.copy()
        readers.clear()
        waiting = iter(batch)

        async def work() -> None:
            for use in waiting:
                await self._execute(use)

        if len(batch) < 2:
            return await work()
        try:
            async with asyncio.TaskGroup() as group:
                for _ in batch[:MAX_PARALLEL]:
                    group.create_task(work())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _execute(self, use: ToolUse) -> None:
        call, checkpoints = use.call, self._session.checkpoints
        await self._context.emit(ToolExecutionStart(call["id"], call["name"], use.params))
        try:
            await result_of(checkpoints.before(use.effect))
            await self._context.announce_notices()
            await self._perform(use)
        finally:
            checkpoints.after(use.effect)  # for a call that was cut short; else it does nothing
        await self._context.announce_notices()

    async def _perform(self, use: ToolUse) -> None:
        call, emit = use.call, self._context.emit
        self._session.record("started", call_id=call["id"])
        await self._context.root.journal.flush()
        host = CallHost(self._context, call["id"], self._delegate)
        use.tool.agent_host, use.tool.cancel_token = host, host.token
        work = asyncio.create_task(self._outcome(use))
        work.add_done_callback(lambda _: host.news.set())
        try:
            finished = False
            while not finished:
                await host.news.wait()
                finished = work.done()
                if output := host.take_output(last=finished):
                    await emit(ToolOutputDelta(call["id"], output))
            result, changes = work.result()
            changed = await result_of(changes)
        except BaseException:
            host.token.cancel()
            ours = use.builtin and not self._session.hooks.has("after_tool")
            await asyncio.wait([work], timeout=_OUR_GRACE if ours else _THEIR_GRACE)
            if not work.cancel():  # or it is left behind, and `settle` reports it as unknown
                result, changes = work.result()
                changed = await result_within(changes, SCAN_GRACE) or []
                await emit(self._record(call, result, changed))
            raise
        await emit(self._record(call, result, changed))

    async def _outcome(self, use: ToolUse) -> tuple[ToolResult, Future[list[str]]]:
        session, name = self._session, use.call["name"]

        async def finish(outcome: Awaitable[object]) -> ToolResult:
            return as_result(await outcome, session.state)

        def run(params: Json) -> ToolResult | Awaitable[ToolResult]:
            outcome = use.tool._execute_impl(params)
            return finish(outcome) if isawaitable(outcome) else as_result(outcome, session.state)

        current_token.set(use.tool.cancel_token)
        try:
            if use.tool.cancelled:
                raise ToolError("Cancelled before it started.")
            result = await self._context.caller(run, use.params, ours=use.builtin)
        except Exception as error:
            result = await in_thread(as_result, error, session.state)
        # Before the checkpoint, since a hook may format the file that was just edited.
        result = await session.hooks.after_tool(self._context, name, use.params, result, use.notes)
        return result, session.checkpoints.after(use.effect)

    def _announce(self, call: CallBlock) -> ToolCall:
        self._announced.add(call["id"])
        return ToolCall(call["id"], call["name"], call["input"])

    def _record(
        self, call: CallBlock, result: ToolResult, changed: Sequence[str] = ()
    ) -> ToolExecutionComplete:
        self._announced.discard(call["id"])
        self._session.state.files_changed.update(changed)
        self._session.add_result(call, result, changed)
        self._session.approvals.asking.pop((self._context.parent_call_id, call["id"]), None)
        return ToolExecutionComplete(
            call["id"], call["name"], result.success, to_json(result.to_dict())
        )

    def settle(self, why: str) -> list[Event]:
        """Gives every open call its result. The events are for after the records are written."""
        events: list[Event] = []
        for call in unanswered_calls(self._session.conversation.messages):
            if call["id"] not in self._announced:
                events.append(self._announce(call))
            events.append(self._record(call, self._session.interrupted(call, why)))
        return events
