"""Starts a session from what an earlier agent left, however that one ended."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from hintloop.conversation import portable
from hintloop.events import ApprovalRequest
from hintloop.loop.executor import interrupted, record_result
from hintloop.loop.session import Session
from hintloop.messages import text_of, unanswered_calls


def load_messages(session: Session, messages: Sequence[Any]) -> None:
    if records := list(portable.to_records(messages)):
        prompts = (r["message"] for r in records if r.get("message", {}).get("role") == "user")
        session.open(next((text_of(message["content"]) for message in prompts), ""))
        for record in records:
            session.journal.record(record)


def take_over(session: Session, former_root: str | None) -> None:
    conversation, journal = session.conversation, session.journal
    saved = deepcopy(conversation.state)
    if former_root not in (None, session.state.root):  # its shell belongs to another folder
        saved.pop("shell", None)
    session.state.restore(saved)
    if former_root not in (None, session.state.root):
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
