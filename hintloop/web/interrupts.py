"""Approvals and questions, as AG-UI interrupts."""

from collections.abc import Callable

from ag_ui.core import ResumeEntry

from hintloop import CodingAgent
from hintloop.events import ApprovalRequest, Question
from hintloop.messages import Json
from hintloop.web.inputs import Approval, Reply, payload_of

Ask = ApprovalRequest | Question

_APPROVAL_SCHEMA, _REPLY_SCHEMA = Approval.model_json_schema(), Reply.model_json_schema()


def as_interrupt(ask: Ask) -> Json:
    approval = isinstance(ask, ApprovalRequest)
    return {
        "id": ask.id,
        "reason": "tool_call" if approval else "input_required",
        "message": ask["summary" if approval else "question"],
        "toolCallId": ask.parent_call_id or ask.call_id,
        "responseSchema": _APPROVAL_SCHEMA if approval else _REPLY_SCHEMA,
        "metadata": ask.to_dict(),
    }


def prepare_answer(agent: CodingAgent, ask: Ask, entry: ResumeEntry) -> Callable[[], bool]:
    """Checks the payload now, so that a request with one bad entry answers nothing."""
    if isinstance(ask, Question):
        reply = payload_of(entry, Reply)
        return lambda: agent.answer(ask.id, reply.answer if reply else None)
    said = payload_of(entry, Approval) or Approval(approved=False)
    return lambda: agent.respond(ask.id, said.approved, said.reason, always=said.always)
