"""What must hold before the model may finish: the check, the output's form and the hooks."""

import asyncio
from collections import Counter
from typing import Any

from hintloop.errors import BadOutput
from hintloop.events import Notice
from hintloop.loop.context import RunContext
from hintloop.loop.session import Session
from hintloop.loop.structured_output import OutputForm
from hintloop.permissions.actions import Action
from hintloop.runtime import in_cancellable_thread, in_thread
from hintloop.text import defuse_tags, one_line, shorten
from hintloop.workspace.shell import Outcome

MAX_RETURNS = 3  # of each kind, in one run
_CHECK_SECONDS = 600
_OUTPUT_CHARACTERS = 8_000


class Finisher:
    def __init__(self, session: Session, context: RunContext) -> None:
        self._session, self._context = session, context
        self._returns: Counter[str] = Counter()
        self.output: Any = None

    async def accepts(self, text: str, form: OutputForm | None) -> bool:
        """False if an objection went back to the model, which then has another turn."""
        if self._context.parent_call_id:
            return True
        if not text.strip():
            await self._context.emit(Notice("The model ended its turn with an empty reply."))
        if failure := await self._check():
            advice = "Fix the cause, not the check. If you cannot, say why."
            if await self._hand_back("check", failure[0], f"{advice} Its output:\n\n{failure[1]}"):
                return False
        if form and not await self._has_form(text, form):
            return False
        objection = await self._session.hooks.on_end(self._context, "completed", text)
        return not (objection and await self._hand_back("hook", "A hook objected.", objection))

    async def _hand_back(self, kind: str, problem: str, detail: str) -> bool:
        if self._returns[kind] >= MAX_RETURNS:
            await self._context.emit(Notice(f"{problem} The model has had {MAX_RETURNS} tries."))
            return False
        self._returns[kind] += 1
        detail = shorten(self._session.state.secrets.hide(detail), _OUTPUT_CHARACTERS)
        self._session.add_objection(
            defuse_tags(f"From hintloop: you are not done. {problem} {detail}")
        )
        budget = self._session.state.budget
        last = budget.iteration == budget.max_iterations
        outlook = "No iteration is left to fix it." if last else "That goes back to the model."
        await self._context.emit(Notice(f"{problem} {outlook}"))
        return True

    async def _has_form(self, text: str, form: OutputForm) -> bool:
        try:
            self.output = await in_thread(form.parse, self._session.state.secrets.hide(text))
        except ValueError as error:
            problem = "The reply does not match the output schema."
            if not await self._hand_back("form", problem, f"{error}\n{form.instructions}"):
                raise BadOutput(f"{problem} {one_line(str(error), 300)}") from None
            return False
        return True

    async def _check(self) -> tuple[str, str] | None:
        """What went wrong, and the output."""
        session = self._session
        if not (command := session.check) or session.state.permission_mode == "plan":
            return None
        await self._context.emit(Notice(f"Running the check: {command}"))
        outcome = await self._run(command)
        session.state.hints.note_check(command, outcome.exit_code == 0)
        if outcome.exit_code == 0:
            return None
        how = (
            f"ran past {_CHECK_SECONDS} s"
            if outcome.timed_out
            else f"exited with {outcome.exit_code}"
        )
        return f"The check `{command}` {how}.", outcome.output

    async def _run(self, command: str) -> Outcome:
        state, checkpoints = self._session.state, self._session.checkpoints
        action = Action("command", command)  # it may format or generate files
        try:
            await asyncio.wrap_future(checkpoints.before(action))
            outcome = await in_cancellable_thread(
                lambda: state.shell.run_helper(state.workspace, command, _CHECK_SECONDS, state.root)
            )
        finally:
            changes = checkpoints.after(action)
        await asyncio.wrap_future(changes)
        return outcome
