"""The loop: send the conversation, run the calls that come back, and go round again."""

import asyncio
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from hintloop.conversation.conversation import new_id
from hintloop.errors import ConfigError, ProviderError, Stuck, WorkspaceError
from hintloop.events import (
    Delta,
    Done,
    Event,
    IterationEnd,
    IterationStart,
    MaxIterationsReached,
    Notice,
    Retry,
    SystemHint,
    TextDelta,
    UserMessage,
)
from hintloop.loop import checking, compaction, subagents
from hintloop.loop.context import RunContext
from hintloop.loop.executor import Executor
from hintloop.loop.host import Assignment
from hintloop.loop.session import Session
from hintloop.messages import Block, calls_of, text_block, text_message, text_of, unanswered_calls
from hintloop.providers.model import Model
from hintloop.providers.protocol import Reply
from hintloop.runtime import in_thread

_CUT_SHORT = "The reply reached the output limit. Ask the model to go on, or raise MAX_TOKENS."

_DROPPED = {
    "image": "The provider refused an image, so notes now stand in for the images.",
    "reasoning": "The provider refused its earlier reasoning, so that was dropped.",
}

Attachments = Sequence[str | os.PathLike[str]]


def _attach(session: Session, paths: Attachments) -> list[Block]:
    from hintloop.tools.files.attachments import attach

    return attach(session.state, paths)


class TurnLoop:
    """One run of one agent. Whoever awaits `run` calls `settle` after it, however it ended."""

    def __init__(self, session: Session, context: RunContext, max_iterations: int) -> None:
        self.session, self.context, self.max_iterations = session, context, max_iterations
        self.iterations = 0
        self.has_begun = False  # a compaction never does
        self.text = ""  # of the latest reply that had any
        self._emit = context.emit
        self._executor = Executor(session, context, self._delegate)
        self._streamed: list[str] = []  # the text of the reply that is arriving
        self._has_streamed = False  # deltas of any kind

    async def run(
        self, prompt: str | None, attachments: Attachments = ()
    ) -> Done | MaxIterationsReached:
        session, failed_checks = self.session, 0
        await self._begin(prompt, attachments)
        while self.iterations < self.max_iterations:
            self.context.check_budget()
            self.iterations = session.state.budget.iteration = self.iterations + 1
            await self._emit(IterationStart(self.iterations))
            await self._take_steering()
            reply = await self._reply()
            calls = calls_of(reply.content)
            await self._executor.run(calls)
            if reply.stop == "length" and not calls:
                await self._emit(Notice(_CUT_SHORT))
            await self._emit(IterationEnd(self.iterations))
            if calls or session.steering:
                continue
            if not await checking.passes(session, self.context, failed_checks):
                failed_checks += 1
            elif not session.steering:
                return Done(text_of(reply.content))
        return MaxIterationsReached(self.max_iterations)

    async def _begin(self, prompt: str | None, attachments: Attachments) -> None:
        session, budget = self.session, self.session.state.budget
        budget.iteration, budget.max_iterations, budget.cost = 0, self.max_iterations, 0.0
        session.state.hints.start_run()
        waiting = unanswered_calls(session.conversation.messages)
        if prompt is not None:
            attached = await in_thread(_attach, session, attachments) if attachments else []
            await compaction.check_fits(session, [text_block(prompt), *attached])
            denied = self._executor.settle("the user sent a new message instead of approving")
            session.open(prompt)
            await session.align()
            session.add_steering()
            session.record("run", id=new_id())
            session.add_user_text(prompt, attached, request="new")
            await self.context.root.journal.flush()
            for event in denied:
                self.context.post(event)
            await self._emit(UserMessage(prompt))
        elif session.last_role in (None, "assistant") and not waiting and not session.steering:
            raise ConfigError("There is nothing to carry on with. Give a prompt.")
        if budget.max_cost is not None and not (await session.models.main.describe()).priced:
            name = session.models.main.name
            session.notices.append(f"The price of {name} is unknown, so max_cost may not hold.")
        if not self.context.parent_call_id:  # a sub-agent's changes belong to its parent's run
            marks = session.conversation.undoable
            run_id = marks[-1].run_id if marks else session.conversation.id
            session.checkpoints.start_run(run_id, new=prompt is not None)
            self.has_begun = True
        await self._announce_notices()
        if prompt is None:
            await self._executor.run(waiting)

    async def _announce_notices(self) -> None:
        session = self.session
        for notices in (session.notices, session.models.notices, session.state.knowledge.notices):
            while notices:
                await self._emit(Notice(notices.pop(0)))

    async def _take_steering(self) -> None:
        for text in self.session.add_steering():
            await self._emit(UserMessage(text))

    async def _reply(self) -> Reply:
        session = self.session
        reply = await self._request()
        self._streamed, self._has_streamed = [], False
        self.text = text_of(reply.content) or self.text
        if reply.stop != "refusal" and (text_of(reply.content) or calls_of(reply.content)):
            usage = reply.usage
            size = {"tokens": usage.input_tokens + usage.output_tokens} if usage else {}
            session.add_reply(reply.content, **size)
        await self.context.spend(reply.usage)
        if reply.stop == "refusal":
            raise ProviderError(f"The model refused. {text_of(reply.content)}".strip(), "refusal")
        return reply

    async def _request(self) -> Reply:
        """Sends the conversation, and again after each failure that a change can mend."""
        session, context = self.session, self.context
        failures: Counter[str] = Counter()
        await session.align()
        await compaction.when_filling(session, context)
        while True:
            await self._hint()
            context.check_budget()
            model, used_ids = session.models.main, session.conversation.call_ids
            try:
                return await model.complete(
                    session.request(), self._stream, context.caller, used_ids
                )
            except ProviderError as error:
                if not await self._mend(error, model, failures[error.kind]):
                    raise
                failures[error.kind] += 1
                if self._has_streamed:
                    await self._stream(Retry(failures.total(), 0.0, str(error)))
            await self._announce_notices()
            await session.align()

    async def _mend(self, error: ProviderError, model: Model, earlier: int) -> bool:
        session = self.session
        if error.kind == "context":
            return await compaction.after_overflow(session, self.context, earlier)
        if error.kind in _DROPPED and not earlier:
            session.reset(error.kind)
            session.notices.append(f"{_DROPPED[error.kind]} {error}")
            return True
        return error.retryable and session.models.fall_back(model)

    async def compact(self) -> Done:
        """The work of `CodingAgent.compact`, which keeps only the last round."""
        session = self.session
        session.state.budget.cost = 0.0
        await session.models.main.describe()
        window = session.context_window or max(session.conversation.tokens, 100_000)
        await compaction.compact(session, self.context, window, latest_tokens=0)
        return Done("")

    async def _hint(self) -> None:
        session, state = self.session, self.session.state
        if session.last_role == "hint":  # its request got no reply, and goes again as it was
            await self._emit(SystemHint(text_of(session.conversation.messages[-1]["content"])))
            return
        state.subfolders.touch(state.root, state.current_directory)
        if state.subfolders.waiting:
            with suppress(WorkspaceError):  # they stay waiting, for the next turn
                state.subfolders.deliver(state, await in_thread(state.subfolders.arrivals, state))
            await self._announce_notices()
        state.budget.context_tokens = session.conversation.tokens
        state.budget.context_window = session.context_window
        hint = await state.hints.prepare(state, self.context.caller)
        state.hints.commit(hint)
        session.add(text_message("hint", hint.text))
        await self._emit(SystemHint(hint.text, list(hint.warnings)))
        if hint.stuck:
            raise Stuck(hint.stuck)

    async def _stream(self, event: Event) -> None:
        self._has_streamed |= isinstance(event, Delta)
        if isinstance(event, TextDelta):
            self._streamed.append(event.delta)
        elif isinstance(event, Retry):
            self._streamed, self._has_streamed = [], False
        await self._emit(event)

    async def _delegate(self, assignment: Assignment) -> str:
        session, context = subagents.start(self.session, self.context, assignment)
        loop = TurnLoop(session, context, self.max_iterations)
        cancelled = False
        try:
            ending = await loop.run(assignment.prompt)
        except asyncio.CancelledError:
            cancelled = True
            raise
        finally:
            for event in loop.settle(cancelled=cancelled):
                context.post(event)
        return subagents.report(ending, loop.text)

    def settle(self, *, cancelled: bool, keep_approval: bool = False) -> list[Event]:
        """Leaves a history that the next run can extend, and gives the events still owed."""
        session = self.session
        if cancelled and (partial := "".join(self._streamed)).strip():
            self.text = partial  # the user has read it, and may refer to it
            session.add_reply([text_block(partial)])
        if keep_approval and session.conversation.approvals:
            return []
        events = self._executor.settle(
            "the user stopped the run" if cancelled else "the run failed"
        )
        events += map(UserMessage, session.add_steering())
        return events
