"""Runs the user's check when the model wants to finish."""

import asyncio

from hintloop.events import Notice
from hintloop.loop.context import RunContext
from hintloop.loop.session import Session
from hintloop.permissions.actions import Action
from hintloop.runtime import CancelToken, current_token, in_thread
from hintloop.text import defuse_tags, shorten
from hintloop.workspace.shell import Outcome

MAX_RETURNS = 3
_SECONDS = 600
_OUTPUT_CHARACTERS = 8_000


async def passes(session: Session, context: RunContext, returns_so_far: int) -> bool:
    """False if the failure went back to the model, which then has another turn."""
    if not (command := session.check) or session.state.permission_mode == "plan":
        return True
    await context.emit(Notice(f"Running the check: {command}"))
    action = Action("command", command)  # it may format or generate files
    try:
        await asyncio.wrap_future(session.checkpoints.before(action))
        outcome = await _run(session, command)
    finally:
        changes = session.checkpoints.after(action)
    await asyncio.wrap_future(changes)
    session.state.hints.note_check(command, outcome.exit_code == 0)
    if outcome.exit_code == 0:
        return True
    how = f"ran past {_SECONDS} s" if outcome.timed_out else f"exited with {outcome.exit_code}"
    if returns_so_far >= MAX_RETURNS:
        await context.emit(Notice(f"The check {how}, and the model has had {MAX_RETURNS} tries."))
        return True
    output = defuse_tags(shorten(session.state.secrets.hide(outcome.output), _OUTPUT_CHARACTERS))
    session.add_user_text(
        f"You are not done: hintloop ran the user's check, `{command}`, and it {how}. "
        f"Fix the cause, not the check. If you cannot, say why. Its output:\n\n{output}"
    )
    await context.emit(Notice(f"The check {how}, so the failure goes back to the model."))
    return False


async def _run(session: Session, command: str) -> Outcome:
    state, token = session.state, CancelToken()

    def run() -> Outcome:
        current_token.set(token)
        return state.shell.run_helper(state.workspace, command, _SECONDS, state.root)

    work = asyncio.ensure_future(in_thread(run))
    try:
        return await asyncio.shield(work)
    finally:
        token.cancel()
        await asyncio.gather(work, return_exceptions=True)  # so that no process is left
