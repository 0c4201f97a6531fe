"""The loop: send the conversation, run the calls that come back, and go round again."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hintloop.conversation.conversation import new_id
from hintloop.errors import ConfigError
from hintloop.events import (
    Done,
    Event,
    IterationEnd,
    IterationStart,
    MaxIterationsReached,
    Notice,
    UserMessage,
)
from hintloop.loop import compaction, subagents
from hintloop.loop.call_host import Assignment
from hintloop.loop.context import RunContext
from hintloop.loop.executor import Executor
from hintloop.loop.finishing import Finisher
from hintloop.loop.requests import Requester
from hintloop.loop.session import Session
from hintloop.loop.structured_output import OutputForm
from hintloop.messages import Block, calls_of, text_block, text_of, unanswered_calls
from hintloop.runtime import in_thread

_CUT_SHORT = "The reply reached the output limit. Ask the model to go on, or raise MAX_TOKENS."


@dataclass(frozen=True)
class Prompt:
    text: str | None  # None carries on where the last run stopped
    attachments: Sequence[str | os.PathLike[str] | bytes] = ()
    form: OutputForm | None = None


class TurnLoop:
    """One run of one agent. Whoever awaits `run` calls `settle` after it, however it ended."""

    def __init__(self, session: Session, context: RunContext, max_iterations: int) -> None:
        self.session, self.context, self.max_iterations = session, context, max_iterations
        self.iterations = 0
        self.has_begun = False  # a compaction never does
        self.requester = Requester(session, context)
        self.executor = Executor(session, context, self._delegate)
        self.finisher = Finisher(session, context)
        self._helpers: set[asyncio.Task[Any]] = set()  # the sub-agents at work

    async def run(self, prompt: Prompt) -> Done | MaxIterationsReached:
        try:
            return await self._turns(prompt)
        finally:
            if self._helpers:  # they are cancelled, and their calls must end before the run does
                await asyncio.wait(self._helpers)

    async def _turns(self, prompt: Prompt) -> Done | MaxIterationsReached:
        session, emit = self.session, self.context.emit
        await self._begin(prompt)
        while self.iterations < self.max_iterations:
            self.context.check_budget()
            self.iterations = session.state.budget.iteration = self.iterations + 1
            await emit(IterationStart(self.iterations))
            for steering in session.add_steering():
                await emit(UserMessage(steering))
            reply = await self.requester.next_reply()
            calls, text = calls_of(reply.content), text_of(reply.content)
            await self.executor.run(calls)
            if reply.stop == "length" and not calls:
                await emit(Notice(_CUT_SHORT))
            await emit(IterationEnd(self.iterations))
            if calls or session.steering:
                continue
            if await self.finisher.accepts(text, prompt.form) and not session.steering:
                return Done(text)
        return MaxIterationsReached(self.max_iterations)

    async def _begin(self, prompt: Prompt) -> None:
        session, budget = self.session, self.session.state.budget
        budget.iteration, budget.max_iterations, budget.cost = 0, self.max_iterations, 0.0
        session.state.hints.start_run()
        waiting = unanswered_calls(session.conversation.messages)
        if prompt.text is not None:
            await self._take_prompt(prompt.text, prompt)
        elif session.last_role in (None, "assistant") and not waiting and not session.steering:
            raise ConfigError("There is nothing to carry on with. Give a prompt.")
        await self.context.warn_if_unpriced(session.models.main)
        if not self.context.parent_call_id:  # a sub-agent's changes belong to its parent's run
            marks = session.conversation.undoable
            run_id = marks[-1].run_id if marks else session.conversation.id
            session.checkpoints.start_run(run_id, new=prompt.text is not None)
            self.has_begun = True
        await self.context.announce_notices()
        if prompt.text is None:
            await self.executor.run(waiting)

    async def _take_prompt(self, text: str, prompt: Prompt) -> None:
        session, context = self.session, self.context
        added: list[Block] = []
        if not context.parent_call_id:
            text, notes = await session.hooks.on_prompt(context, text)
            added += map(text_block, notes)
        if prompt.attachments:
            added += await in_thread(_attach, session, prompt)
        if prompt.form:
            added.append(text_block(prompt.form.instructions))
        await compaction.check_fits(session, [text_block(text), *added])
        session.open(text)
        await session.align()
        owed = self.executor.settle("the user sent a new message instead of approving")
        owed += map(UserMessage, session.add_steering())
        session.record("run", id=new_id())
        session.add_user_text(text, added, request="new")
        try:
            await context.root.journal.flush()
        finally:
            for event in owed:
                context.post(event)
        await context.emit(UserMessage(text))

    async def compact(self) -> Done:
        """The work of `CodingAgent.compact`, which keeps only the last round."""
        session = self.session
        session.state.budget.cost = 0.0
        await session.models.main.describe()
        window = session.context_window or max(session.conversation.tokens, 100_000)
        await compaction.compact(session, self.context, window, latest_tokens=0)
        return Done("")

    async def _delegate(self, assignment: Assignment) -> str:
        session, context = subagents.start(self.session, self.context, assignment)
        loop = TurnLoop(session, context, self.max_iterations)
        if task := asyncio.current_task():
            self._helpers.add(task)
            task.add_done_callback(self._helpers.discard)
        cancelled = False
        try:
            ending = await loop.run(Prompt(assignment.prompt))
        except asyncio.CancelledError:
            cancelled = True
            raise
        finally:
            for event in loop.settle(cancelled=cancelled):
                context.post(event)
            self.session.state.files_edited.update(session.state.files_edited)
        return subagents.report(ending, loop.requester.last_text)

    def settle(self, *, cancelled: bool, keep_approval: bool = False) -> list[Event]:
        """Leaves a history that the next run can extend, and gives the events still owed."""
        session = self.session
        if cancelled and (partial := self.requester.partial_text).strip():
            self.requester.last_text = partial  # the user has read it, and may refer to it
            session.add_reply([text_block(partial)])
        why = "the user stopped the run" if cancelled else "the run failed"
        # A compaction, or a prompt that was refused, is no answer to an approval.
        keep = keep_approval if cancelled else not self.has_begun
        events = [] if keep and self._approval_waits() else self.executor.settle(why)
        return [*events, *map(UserMessage, session.save_steering())]

    def _approval_waits(self) -> bool:
        """The log holds a request until its call has a result, so also while the call runs."""
        asked, asking = self.session.conversation.approvals, self.session.approvals.asking
        return not self.context.parent_call_id and any((None, call) in asking for call in asked)


def _attach(session: Session, prompt: Prompt) -> list[Block]:
    from hintloop.tools.files.attachments import attach

    return attach(session.state, prompt.attachments)
