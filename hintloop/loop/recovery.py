"""Starts a session from what an earlier agent left, however that one ended."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from hintloop.checkpoints import UndoReport
from hintloop.conversation import portable
from hintloop.errors import ConfigError
from hintloop.events import ApprovalRequest
from hintloop.loop.executor import interrupted, record_result
from hintloop.loop.session import Session
from hintloop.messages import text_of, unanswered_calls


def load_messages(session: Session, messages: Sequence[Any]) -> None:
    if records := list(portable.to_records(messages, session.state.secrets.hide)):
        prompts = (r["message"] for r in records if r.get("message", {}).get("role") == "user")
        session.open(next((text_of(message["content"]) for message in prompts), ""))
        try:
            for record in records:
                session.journal.record(record)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ConfigError(f"messages[0] was changed, and cannot be used: {error}") from None


def save_steering(session: Session) -> list[str]:
    """Gives the texts that joined the history. None can, between a call and its result."""
    if not unanswered_calls(session.conversation.messages):
        return session.add_steering()
    texts = list(map(session.state.secrets.hide, session.steering.copy()))
    if texts != session.conversation.steering:
        session.record("state", steering=texts)
    return []


def travel(session: Session, direction: str) -> UndoReport | None:
    """An undo or a redo. Files come first, so that one that fails or crashes can be repeated."""
    conversation, checkpoints = session.conversation, session.checkpoints
    if not (marks := conversation.undoable if direction == "undo" else conversation.redoable):
        return None
    run_id = marks[-1].run_id
    report = checkpoints.undo(run_id) if direction == "undo" else checkpoints.redo(run_id)
    for call in unanswered_calls(conversation.messages):
        record_result(session, call, interrupted(session, call, "the user took the run back"))
    session.approvals.asking.clear()
    session.state.hints.note_change([str(Path(session.state.root, p)) for p in report.restored])
    if report.conflicts or report.not_covered:
        left = ", ".join([*report.conflicts, *report.not_covered][:20])
        session.state.hints.tell(f"The user's {direction} left these files as they were: {left}")
    session.reset(direction, run=run_id)
    session.journal.write(sync=True)
    return report


def take_over(session: Session, former_root: str | None) -> None:
    conversation, journal = session.conversation, session.journal
    saved = deepcopy(conversation.state)
    if former_root not in (None, session.state.project):  # its shell belongs to another folder
        saved.pop("shell", None)
    session.state.restore(saved)
    if former_root not in (None, session.state.project):
        session.state.forget()
    if journal.needs_mending:
        session.reset("repair")
    if journal.damaged:
        session.notices.append(
            f"Skipped {journal.damaged} damaged record(s) in conversation {conversation.id}. "
            "The rest is intact."
        )
    for call in unanswered_calls(conversation.messages):
        if journal.needs_mending:  # the record of its start may be the one that was lost
            conversation.started.add(call["id"])
        if call["id"] in conversation.started or not conversation.approvals:
            record_result(session, call, interrupted(session, call, "the agent stopped first"))
    for request in conversation.approvals.values():
        session.approvals.open(ApprovalRequest(**request))
    session.steering.extend(conversation.steering)
