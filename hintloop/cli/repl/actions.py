"""The commands that change something."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from hintloop import ConfigError, UndoReport, list_conversations
from hintloop.cli.repl import first_run, mentions, running, shell, transcript
from hintloop.cli.repl.commands import command
from hintloop.cli.repl.session import Session
from hintloop.cli.repl.terminal import Option
from hintloop.cli.repl.view import BLANK, Line, note, plain, warning
from hintloop.cli.repl.words import age, count, short_path
from hintloop.config.services import SERVICES
from hintloop.runtime import in_thread
from hintloop.text import one_line

_MODES = {
    "auto": "edits and sandboxed commands run",
    "plan": "only reads, then proposes a plan",
    "ask": "asks before each edit and command",
    "bypass": "runs everything without asking",
}
_NEXT_MODE = {"auto": "plan", "plan": "ask"}  # no key leads to bypass
_PATHS_NAMED = 20
_INIT = """\
Draft AGENTS.md at the top of this project, for a coding agent that is new to it. If there is one, \
improve it and keep what is true. First read the build files, the CI and a sample of the code. \
Give the commands that install, test (all and one), lint and run it; where things are; and the \
conventions and traps that the code does not make obvious. State only what you saw, in under 60 \
lines."""


@command("model", "[ID]")
async def model(session: Session, name: str) -> None:
    """Change the model; PROVIDER:ID changes both."""
    agent = session.agent
    if not name:
        usual = [f"{s.name}:{s.default_model}" for s in SERVICES.values() if s.default_model]
        question = f"Now {agent.model}. Pick another, or type its id:"
        name = await session.terminal.ask(question, usual) if session.terminal.attended else ""
    if name:
        await session.set_model(model=name)
    session.view.show(note(f"The model is {agent.model} ({agent.provider})."))


@command("login")
async def login(session: Session, _: str) -> None:
    """Choose a provider and save its key."""

    async def use(provider: str, api_key: str | None) -> None:
        same = session.agent.model if provider == session.agent.provider else None
        name = same or SERVICES[provider].default_model
        await session.set_model(model=name, provider=provider, api_key=api_key)

    await first_run.log_in(session.view, use)


@command("mode", "[NAME]")
async def mode(session: Session, name: str) -> None:
    """Change what runs without asking."""
    if not name and session.terminal.attended:
        options = [Option(*row) for row in _MODES.items()]
        name = options[await session.terminal.pick("Which mode?", options)].label
    if name:
        session.agent.set_permission_mode(name.lower())
    now = session.agent.system_state.permission_mode
    session.view.show(note(f"{now.title()} mode: {_MODES[now]}."))


def next_mode(session: Session) -> None:
    now = session.agent.system_state.permission_mode
    session.agent.set_permission_mode(_NEXT_MODE.get(now, "auto"))


@command("plan", "[TASK]")
async def plan(session: Session, task: str) -> None:
    """Plan before changing anything; again to leave."""
    state = session.agent.system_state
    if state.permission_mode == "plan" and not task:
        state.leave_plan_mode()
        await mode(session, state.permission_mode)
        return
    await mode(session, "plan")
    if task:
        await running.run(session, task, await in_thread(mentions.attachments, task, session.agent))


@command("continue")
async def carry_on(session: Session, _: str) -> None:
    """Go on after an error or a limit."""
    await running.run(session, None)


@command("compact")
async def compact(session: Session, _: str) -> None:
    """Summarise the conversation to make room."""
    done = await session.wait("Compacting", session.agent.acompact(), stoppable=True)
    session.view.show(
        note(transcript.compacted(done) if done else "There is too little to compact.")
    )


@command("undo")
async def undo(session: Session, _: str) -> None:
    """Take back the last run and its changes."""
    report = await session.wait("Undoing", session.agent.aundo())
    _show_travel(session, report, "undo", "Undid the last run. /redo brings it back.")


@command("redo")
async def redo(session: Session, _: str) -> None:
    """Reverse the last /undo."""
    report = await session.wait("Redoing", session.agent.aredo())
    _show_travel(session, report, "redo", "Redid the run.")


def _show_travel(session: Session, report: UndoReport | None, verb: str, done: str) -> None:
    if report is None:
        session.view.show(note(f"There is nothing to {verb}."))
        return
    names = [one_line(path, 200) for path in report.restored[:_PATHS_NAMED]]
    if more := len(report.restored) - len(names):
        names.append(count(more, "more path"))
    lines = [Line(plain(f"Restored {', '.join(names)}"), "  ")] if names else []
    lines += map(warning, str(report).splitlines()[1:])  # what was left alone, and why
    session.view.show(*lines, note(done))


@command("resume", "[ID]")
async def resume(session: Session, chosen: str) -> None:
    """Take up an earlier conversation."""
    if not chosen:
        found = await in_thread(list_conversations, session.agent.system_state.project)
        found = [info for info in found if info.id != session.agent.conversation_id]
        if not found:
            session.view.show(note("This project has no other conversation."))
            return
        width = max(session.terminal.size.columns - 22, 12)
        options = [Option(one_line(info.title, width), age(info.updated)) for info in found]
        chosen = found[await session.terminal.pick("Resume which? Type to search.", options)].id
    await session.wait("Resuming", session.resume(chosen))
    await show_resumed(session)


async def show_resumed(session: Session) -> None:
    messages = await in_thread(lambda: session.agent.messages)
    said = note(f"Resumed {session.agent.conversation_id}.")
    session.view.show(BLANK, *transcript.replay(messages, session.root), BLANK, said)


@command("fork")
async def fork(session: Session, _: str) -> None:
    """Go on in a copy of this conversation."""
    original = session.agent.conversation_id
    await session.move_to(await session.wait("Forking", session.agent.afork()))
    session.view.show(note(f"This is now a copy. /resume {original} goes back."))


@command("reset")
async def reset(session: Session, _: str) -> None:
    """Start a new conversation."""
    await session.agent.areset()
    session.last_call = None
    session.view.show(note("This is a new conversation. /resume finds the old one."))


@command("memory", "[edit]")
async def memory(session: Session, how: str) -> None:
    """Show or edit the model's notes on this project."""
    knowledge = session.agent.system_state.knowledge
    if how not in ("", "edit") or not (path := knowledge.memory_file):
        raise ConfigError("Use /memory or /memory edit.")
    if how:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        windows = sys.platform == "win32"
        editor = os.getenv("VISUAL") or os.getenv("EDITOR") or ("notepad" if windows else "vi")
        quoted = subprocess.list2cmdline([path]) if windows else shlex.quote(str(path))
        await shell.hand_over(session, f"{editor} {quoted}")
    notes = knowledge.memory().strip()
    session.view.show(Line(plain(notes), "  ") if notes else note("There are no notes yet."))
    session.view.show(note(f"/memory edit opens {short_path(path)}."))


@command("init")
async def init(session: Session, _: str) -> None:
    """Have the model draft AGENTS.md."""
    await running.run(session, _INIT)


@command("export", "[FILE]")
async def export(session: Session, name: str) -> None:
    """Save the conversation as Markdown."""
    name = name.strip("'\"") or f"hintloop-{session.agent.conversation_id}.md"
    path, text = (
        Path(session.folder, os.path.expanduser(name)),
        await in_thread(session.agent.export),
    )
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise ConfigError(f"Cannot create {name}: {error.strerror}. Give another name.") from None
    session.view.show(note(f"Saved {short_path(path)}."))


@command("quit", in_run=True)
async def leave(session: Session, _: str) -> None:
    """Leave."""
    session.leaving = True
    if stop := session.terminal.callbacks.stop:
        stop()
