"""A sub-agent has its own history and shell, and its parent's permissions, bill and consumer."""

from collections import deque
from dataclasses import replace

from hintloop.conversation.journal import Journal
from hintloop.errors import ToolError
from hintloop.events import Done, MaxIterationsReached
from hintloop.loop.call_host import Assignment
from hintloop.loop.context import RunContext
from hintloop.loop.session import Session


def start(parent: Session, context: RunContext, task: Assignment) -> tuple[Session, RunContext]:
    if context.parent_call_id:
        raise ToolError("A sub-agent cannot start another. Do this part yourself.")
    wanted = parent.registry.get_all_tool_names() if task.tools is None else task.tools
    state = parent.state.child(read_only=task.read_only)
    session = replace(
        parent,
        registry=parent.registry.only(set(wanted) - {"Task", "ExitPlanMode", "AskUser"}),
        state=state,
        journal=Journal(None),
        instructions="\n\n".join(filter(None, (parent.instructions, task.instructions))),
        steering=deque(),
    )
    return session, replace(context, parent_call_id=task.call_id)


def report(ending: Done | MaxIterationsReached, last_text: str) -> str:
    if isinstance(ending, Done):
        return ending.text or last_text
    raise ToolError(
        f"The sub-agent used all {ending.max_iterations} iterations and did not finish. "
        f"Its last words: {last_text or 'none'}"
    )
