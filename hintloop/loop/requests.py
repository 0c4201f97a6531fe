"""One turn's request: end it with a hint, send it, mend what fails, and record the reply."""

from collections import Counter
from contextlib import suppress

from hintloop.errors import ProviderError, Stuck, WorkspaceError
from hintloop.events import DELTAS, Event, Retry, SystemHint, TextDelta
from hintloop.loop import compaction
from hintloop.loop.context import RunContext
from hintloop.loop.session import Session
from hintloop.messages import calls_of, text_message, text_of
from hintloop.providers.model import Model
from hintloop.providers.protocol import Reply
from hintloop.runtime import in_thread

_DROPPED = {
    "image": "The provider refused an image, so notes now stand in for the images.",
    "reasoning": "The provider refused its earlier reasoning, so that was dropped.",
}


class Requester:
    def __init__(self, session: Session, context: RunContext) -> None:
        self._session, self._context = session, context
        self._deltas: list[Event] = []  # of the reply that is arriving
        self.last_text = ""  # of the latest reply that had any

    @property
    def partial_text(self) -> str:
        return "".join(event.delta for event in self._deltas if isinstance(event, TextDelta))

    async def next_reply(self) -> Reply:
        await self._session.align()
        await compaction.when_filling(self._session, self._context)
        reply = await self._send()
        self._deltas.clear()
        text, usage = text_of(reply.content), reply.usage
        self.last_text = text or self.last_text
        if reply.stop != "refusal" and (text or calls_of(reply.content)):
            size = {"tokens": usage.input_tokens + usage.output_tokens} if usage else {}
            self._session.add_reply(reply.content, **size)
        await self._context.spend(usage)
        if reply.stop == "refusal":
            raise ProviderError(f"The model refused. {text}".strip(), "refusal")
        return reply

    async def _send(self) -> Reply:
        session, context = self._session, self._context
        failures: Counter[str] = Counter()
        while True:
            await self._hint()
            model, used_ids = session.models.main, session.conversation.call_ids
            try:
                return await context.complete(model, session.request(), self._stream, used_ids)
            except ProviderError as error:
                if not await self._mend(error, model, failures[error.kind]):
                    raise
                failures[error.kind] += 1
                if self._deltas:
                    await self._stream(Retry(failures.total(), 0.0, str(error)))
            await session.align()

    async def _mend(self, error: ProviderError, model: Model, earlier: int) -> bool:
        """Whether something has changed, so that the request is worth sending again."""
        session = self._session
        if error.kind == "context":
            return await compaction.after_overflow(session, self._context, earlier)
        if error.kind in _DROPPED and not earlier:
            session.reset(error.kind)
            session.state.notices.append(f"{_DROPPED[error.kind]} {error}")
            return True
        return error.retryable and session.models.fall_back(model)

    async def _hint(self) -> None:
        session, state, emit = self._session, self._session.state, self._context.emit
        state.subfolders.touch(state.root, state.current_directory)
        if state.subfolders.waiting:
            with suppress(WorkspaceError):  # they stay waiting, for the next turn
                state.subfolders.deliver(state, await in_thread(state.subfolders.arrivals, state))
        await self._context.announce_notices()
        if not state.sends_hints:
            return
        if session.last_role == "hint":  # its request got no reply, and goes again as it was
            await emit(SystemHint(text_of(session.conversation.messages[-1]["content"])))
            return
        state.budget.context_tokens = session.conversation.tokens
        state.budget.context_window = session.context_window
        hint = await state.hints.prepare(state, self._context.caller)
        state.hints.commit(hint)
        session.add(text_message("hint", hint.text))
        await emit(SystemHint(hint.text, list(hint.warnings)))
        if hint.stuck:
            raise Stuck(hint.stuck)

    async def _stream(self, event: Event) -> None:
        if type(event) in DELTAS:
            self._deltas.append(event)
        elif isinstance(event, Retry):
            self._deltas.clear()
        await self._context.emit(event)
