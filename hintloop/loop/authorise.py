"""The first two steps of every call: is it valid, and may it run?"""

import asyncio
import json
import logging
import secrets
from dataclasses import dataclass, field

from hintloop.errors import ToolError
from hintloop.events import ApprovalRequest
from hintloop.knowledge import shelf
from hintloop.loop.context import RunContext
from hintloop.loop.session import Session
from hintloop.messages import CallBlock, Json
from hintloop.permissions.actions import Action
from hintloop.permissions.approvals import Answer, Asking
from hintloop.runtime import in_thread
from hintloop.text import shorten, to_json
from hintloop.tools.base import BaseTool

logger = logging.getLogger(__name__)

_NO_EFFECT = Action("internal")


@dataclass
class Job:
    call: CallBlock
    tool: BaseTool
    params: Json
    read_only: bool
    notes: list[str] = field(default_factory=list)  # from hooks, for the model
    effect: Action = _NO_EFFECT  # what checkpoints must watch; known once it is judged


def validate(session: Session, call: CallBlock, params: Json) -> Job:
    """Blocks, and may run an embedder's code."""
    if fault := call.get("fault"):
        raise ToolError(fault)
    tool, params = session.registry.get_tool(call["name"], session.state), to_json(params)
    tool.validate(params)
    return Job(call, tool, params, tool.is_read_only(params))


async def hooked(session: Session, context: RunContext, job: Job) -> Job:
    """The job as the hooks leave it. Input that they changed is validated again."""
    params, notes = await session.hooks.before_tool(context, job.call["name"], job.params)
    if params != job.params:
        job = await in_thread(validate, session, job.call, params)
        shown = shorten(session.state.secrets.hide(json.dumps(params, ensure_ascii=False)), 1_000)
        notes = [f"A hook of the user's changed the input to {shown}", *notes]
    job.notes = notes
    return job


def judge(session: Session, job: Job) -> ApprovalRequest | None:
    """The question to ask first, if any. Blocks, and raises `ToolError` for a refusal."""
    name, action = job.call["name"], job.tool.action(job.params)
    policy, inner = session.state.policy, job.tool.acts_as(job.params)
    judged = inner if inner and policy.rule_for(name, action) != "deny" else name
    verdict = policy.judge(judged, action, job.read_only, session.state)
    if verdict.decision == "deny":
        raise ToolError(f"Not allowed. {verdict.reason}")
    if action.kind in ("read", "edit") and action.target.startswith(shelf.PREFIX):
        job.tool.place = session.state.knowledge.shelf(session.state)
    else:
        job.tool.place = session.state.workspace.unconfined() if verdict.unconfined else None
        job.effect = _NO_EFFECT if job.read_only or verdict.read_only else action
    if action.kind in ("read", "edit"):
        session.state.subfolders.touch(session.state.root, action.target)
    if verdict.decision == "allow":
        return None
    return ApprovalRequest(
        id=f"approval_{secrets.token_hex(8)}",
        call_id=job.call["id"],
        tool=name,
        input=job.params,
        summary=verdict.summary or _summary(session, job, action),
        diff=job.tool.preview(job.params),
        reason=verdict.reason,
        rules=[rule for rule in verdict.rules if session.state.secrets.hide(rule) == rule],
    )


def _summary(session: Session, job: Job, action: Action) -> str:
    if action.kind in ("command", "plan"):
        return action.target
    target = session.state.display(action.target) if action.kind in ("read", "edit") else None
    subject = target or action.target or json.dumps(job.params, ensure_ascii=False)
    return f"{job.call['name']} {subject}"


async def approve(
    session: Session, context: RunContext, job: Job, request: ApprovalRequest | None
) -> None:
    """Raises `ToolError` unless the user agrees. An answer given since the last run counts."""
    approvals, key = session.approvals, (context.parent_call_id, job.call["id"])
    earlier = approvals.asking.get(key)
    shown = context.public(request) if request else None
    if shown and earlier and earlier.request.input != shown.input:
        del approvals.asking[key]  # a hook has changed the input since it was shown
    asking = approvals.open(shown) if shown else earlier
    if asking is None:
        return
    if not asking.answer.done():
        await _ask(session, context, asking)
    answer = await asyncio.wrap_future(asking.answer)
    del approvals.asking[key]
    if answer.allow and answer.always:
        await in_thread(session.state.policy.remember, asking.request.rules)
    if not answer.allow and job.call["name"] == "ExitPlanMode":
        advice = answer.reason or "Ask what they would like changed."
        raise ToolError(f"The user denied this plan, so plan mode holds. {advice}")
    if not answer.allow:
        advice = (
            answer.reason or "Do not try it another way. Go on without it, or say what you need."
        )
        raise ToolError(f"The user denied this call. {advice}")


async def _ask(session: Session, context: RunContext, asking: Asking) -> None:
    approvals, request = session.approvals, asking.request
    if approvals.wait:
        session.record("approval", request={k: v for k, v in request.items() if k != "type"})
    await context.emit(request)
    if asking.answer.done():
        return
    if approvals.approver:
        try:
            said = await context.caller(approvals.approver, request)
        except Exception as error:
            logger.error("The approver raised:\n%s", session.state.secrets.traceback(error))
            said = Answer(False, f"The approver failed with {type(error).__name__}.")
        approvals.respond(request.id, said if isinstance(said, Answer) else Answer(said is True))
    elif not approvals.wait:
        approvals.respond(request.id, Answer(False))
