"""The first two steps of every call: is it valid, and may it run?"""

import json
import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from hintloop.errors import ConversationError, ToolError
from hintloop.events import ApprovalRequest
from hintloop.knowledge import reserved_paths
from hintloop.loop.context import RunContext
from hintloop.loop.session import Session
from hintloop.messages import CallBlock, Json
from hintloop.permissions.actions import Action
from hintloop.permissions.approvals import Asking, Decision
from hintloop.runtime import in_thread, result_of
from hintloop.text import shorten, to_json
from hintloop.tools.base import BaseTool, as_result
from hintloop.tools.result import ToolResult

logger = logging.getLogger(__name__)

_NO_EFFECT = Action("internal")
_DENIED_PLAN = (
    "The user denied this plan, so plan mode holds.",
    "Ask what they would like changed.",
)
_DENIED_CALL = (
    "The user denied this call.",
    "Do not try it another way. Go on without it, or say what you need.",
)


@dataclass
class ToolUse:
    """A valid call, with the tool that will run it."""

    call: CallBlock
    tool: BaseTool
    params: Json
    read_only: bool
    builtin: bool
    notes: list[str] = field(default_factory=list)  # from hooks, for the model
    # These two are known once it is judged.
    action: Action = _NO_EFFECT
    effect: Action = _NO_EFFECT  # what checkpoints must watch


class Refused(Exception):
    """The call will not run, and gets this result. Each step below may raise it."""

    def __init__(self, result: ToolResult) -> None:
        self.result = result


@contextmanager
def _refusing(session: Session) -> Iterator[None]:
    try:
        yield
    except ConversationError:  # the run's failure, not the call's
        raise
    except Exception as error:
        raise Refused(as_result(error, session.state)) from None


async def prepare(session: Session, context: RunContext, call: CallBlock) -> ToolUse:
    """The valid call, as the hooks leave it. Input that they changed is validated again."""
    with _refusing(session):
        use = await in_thread(_validate, session, call, call["input"])
        params, notes = await session.hooks.before_tool(context, call["name"], use.params)
        if params != use.params:
            use = await in_thread(_validate, session, call, params)
            shown = session.state.secrets.hide(json.dumps(params, ensure_ascii=False))
            notes = [f"A hook of the user's changed the input to {shorten(shown, 1_000)}", *notes]
    use.notes = notes
    return use


def _validate(session: Session, call: CallBlock, params: Json) -> ToolUse:
    if fault := call.get("fault"):
        raise ToolError(fault)
    tool, params = session.registry.get_tool(call["name"], session.state), to_json(params)
    tool.validate_call(params)
    builtin = session.registry.is_builtin(call["name"])
    return ToolUse(call, tool, params, tool.is_read_only(params), builtin)


async def judge(session: Session, use: ToolUse) -> ApprovalRequest | None:
    """The question to ask first, if any."""
    with _refusing(session):
        return await in_thread(_judge, session, use)


def _judge(session: Session, use: ToolUse) -> ApprovalRequest | None:
    name, action = use.call["name"], use.tool.permission_action(use.params)
    use.action = action
    policy, inner = session.state.policy, use.tool.acts_as(use.params)
    judged = inner if inner and policy.rule_for(name, action) != "deny" else name
    verdict = policy.judge(judged, action, use.read_only, session.state)
    if verdict.decision == "deny":
        raise ToolError(f"Not allowed. {verdict.reason}")
    if action.kind in ("read", "edit") and action.target.startswith(reserved_paths.PREFIX):
        use.tool.call_workspace = session.state.knowledge.host_files(session.state)
    else:
        use.tool.call_workspace = (
            session.state.workspace.unconfined() if verdict.unconfined else None
        )
        use.effect = _NO_EFFECT if use.read_only or verdict.read_only else action
    if action.kind in ("read", "edit"):
        session.state.subfolders.touch(session.state.root, action.target)
    if verdict.decision == "allow":
        return None
    return ApprovalRequest(
        id=f"approval_{secrets.token_hex(8)}",
        call_id=use.call["id"],
        tool=name,
        input=use.params,
        summary=verdict.summary or _summary(session, use),
        diff=use.tool.approval_diff(use.params),
        reason=verdict.reason,
        rules=[rule for rule in verdict.rules if session.state.secrets.hide(rule) == rule],
    )


def _summary(session: Session, use: ToolUse) -> str:
    action = use.action
    if action.kind in ("command", "plan"):
        return action.target
    target = session.state.display(action.target) if action.kind in ("read", "edit") else None
    subject = target or action.target or json.dumps(use.params, ensure_ascii=False)
    return f"{use.call['name']} {subject}"


async def approve(
    session: Session, context: RunContext, use: ToolUse, request: ApprovalRequest | None
) -> None:
    """Refuses unless the user agrees. An answer given since the last run counts."""
    approvals, key = session.approvals, (context.parent_call_id, use.call["id"])
    earlier = approvals.asking.get(key)
    shown = context.public(request) if request else None
    if shown and earlier and earlier.request.input != shown.input:
        del approvals.asking[key]  # a hook has changed the input since it was shown
    asking = approvals.open(shown) if shown else earlier
    if asking is None:
        return
    with _refusing(session):
        if not asking.answer.done():
            await _ask(session, context, asking)
        answer = await result_of(asking.answer)
        del approvals.asking[key]
        if not answer.allow:
            denied, advice = _DENIED_PLAN if use.action.kind == "plan" else _DENIED_CALL
            raise ToolError(f"{denied} {answer.reason or advice}")
        if answer.always:
            await in_thread(session.state.policy.remember, asking.request.rules)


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
            said = Decision(False, f"The approver failed with {type(error).__name__}.")
        approvals.respond(
            request.id, said if isinstance(said, Decision) else Decision(said is True)
        )
    elif not approvals.wait:
        approvals.respond(request.id, Decision(False))
