"""Starts a session from what an earlier agent left, however that one ended."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from hintloop.conversation import portable
from hintloop.events import ApprovalRequest
from hintloop.loop.session import Session
from hintloop.messages import text_of, unanswered_calls


def load_messages(session: Session, messages: Sequence[Any]) -> None:
    if records := portable.to_records(messages, session.state.secrets.hide):
        history = (record["message"] for record in records if "message" in record)
        prompts = (m for m in history if m["role"] == "user" and "origin" not in m)
        session.open(next((text_of(message["content"]) for message in prompts), ""))
        for record in records:
            session.journal.record(record)


def take_over(session: Session, former_root: str | None) -> None:
    conversation, journal = session.conversation, session.journal
    saved, moved = deepcopy(conversation.state), former_root not in (None, session.state.project)
    if moved:  # its shell belongs to another folder
        saved.pop("shell", None)
    session.state.restore(saved)
    if moved:
        session.state.forget()
    if journal.needs_mending:
        session.reset("repair")
    if journal.damaged:
        session.state.notices.append(
            f"Skipped {journal.damaged} damaged record(s) in conversation {conversation.id}. "
            "The rest is intact."
        )
    for call in unanswered_calls(conversation.messages):
        if journal.needs_mending:  # the record of its start may be the one that was lost
            conversation.started.add(call["id"])
        if call["id"] in conversation.started or not conversation.approvals:
            session.add_result(call, session.interrupted(call, "the agent stopped first"))
    for request in conversation.approvals.values():
        session.approvals.open(ApprovalRequest(**request))
    session.steering.extend(conversation.steering)
