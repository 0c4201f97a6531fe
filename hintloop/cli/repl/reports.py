"""The commands that only show something."""

from typing import Any

from hintloop.cli.repl import calls, diffs, first_run
from hintloop.cli.repl.commands import COMMANDS, command
from hintloop.cli.repl.session import Session
from hintloop.cli.repl.view import BLANK, Line, columns, note, plain
from hintloop.cli.repl.words import money, short_path
from hintloop.messages import text_of
from hintloop.runtime import in_thread

_KEYS = {
    "@path": "Attach a file or an image",
    "!command": "Run it yourself; the model sees the output",
    "!!command": "Give it the terminal; the model sees nothing",
    "Ctrl-J": "New line; so is Alt-Enter, or \\ and Enter",
    "Up, Ctrl-R": "Recall or search earlier prompts",
    "Ctrl-G": "Write the prompt in your editor",
    "Shift-Tab": "Next permission mode",
    "Esc, Ctrl-C": "Stop the run",
    "Ctrl-D": "Leave",
}
_BAR_CELLS = 16


def _heading(text: str) -> tuple[Line, Line]:
    return BLANK, Line(plain(text, "bold"))


@command("help", in_run=True)
async def show_help(session: Session, _: str) -> None:
    """List the commands and keys."""
    commands = [(f"/{n} {c.argument}".strip(), c.about) for n, c in sorted(COMMANDS.items())]
    skills = [(f"/{n}", s.description) for n, s in (await in_thread(session.skills)).items()]
    session.view.show(*_heading("Commands"), *columns(commands))
    session.view.show(*_heading("Skills"), *columns(skills, "crop"))
    session.view.show(*_heading("Keys"), *columns(_KEYS.items()))


@command("status", in_run=True)
async def status(session: Session, _: str) -> None:
    """Show the model, mode, folder and jobs."""
    agent, state = session.agent, session.agent.system_state
    rows: list[tuple[str, object]] = [
        ("Model", f"{agent.model} ({agent.provider})"),
        ("Mode", f"{state.permission_mode}, {await in_thread(first_run.sandbox, agent)}"),
        ("Project", short_path(state.root)),
        ("Shell", short_path(state.current_directory)),
        ("Conversation", agent.conversation_id),
        ("Tool calls", f"{state.tool_calls.total():,}"),
        ("TODOs", f"{len(state.open_todos)} open of {len(state.todos)}"),
    ]
    jobs = await in_thread(state.shell.job_statuses)
    rows += [(name, f"{job}: {job.command}") for name, job in jobs.items()]
    session.view.show(*columns(rows))


@command("tools", in_run=True)
async def tools(session: Session, _: str) -> None:
    """List the model's tools."""
    schemas = await in_thread(session.agent.tool_registry.get_schemas)
    rows = [
        (s["name"], s["description"].split("\n")[0].split(". ")[0].rstrip(".")) for s in schemas
    ]
    session.view.show(*columns(rows, "crop"))


@command("todos", in_run=True)
async def todos(session: Session, _: str) -> None:
    """Show the model's checklist."""
    items = session.agent.system_state.todos
    session.view.show(*calls.checklist(items) if items else [note("There are no TODOs.")])


@command("hint", in_run=True)
async def hint(session: Session, _: str) -> None:
    """Show exactly what the model was last told."""
    messages: list[Any] = await in_thread(lambda: session.agent.messages)
    hints = [text_of(message["content"]) for message in messages if message["role"] == "hint"]
    session.view.show(
        Line(plain(hints[-1]), fit="whole") if hints else note("No hint was sent yet.")
    )


@command("cost", in_run=True)
async def cost(session: Session, _: str) -> None:
    """Show this conversation's tokens and cost."""
    usage = session.agent.usage
    cached = f"{usage.cache_read_tokens / max(usage.input_tokens, 1):.0%} from the cache"
    rows = [
        ("Input", f"{usage.input_tokens:,} tokens, {cached}"),
        ("Output", f"{usage.output_tokens:,} tokens"),
        ("Cost", "unknown for this model" if usage.cost is None else money(usage.cost)),
    ]
    session.view.show(*columns(rows))


@command("context", in_run=True)
async def context(session: Session, _: str) -> None:
    """Show what fills the context window."""
    sizes = await in_thread(session.agent.context_usage)
    total, window = sizes["total"] or 1, sizes["window"]
    rows = []
    for part in ("system", "tools", "messages"):
        size = sizes[part] or 0
        rows.append((part.title(), f"{size:>7,} {'■' * round(_BAR_CELLS * size / total)}"))
    share = f"of {window:,} tokens ({total / window:.0%})" if window else "tokens"
    session.view.show(*columns([*rows, ("Total", f"{total:>7,} {share}")]))


@command("output", in_run=True)
async def output(session: Session, _: str) -> None:
    """Show the last tool call in full (Ctrl-O)."""
    call = session.last_call
    session.view.show(*call.in_full() if call else [note("No tool has run yet.")])


@command("diff")
async def diff(session: Session, _: str) -> None:
    """Show what the last run changed."""
    if text := await session.wait("Comparing", session.agent.adiff()):
        session.view.show(*diffs.draw(text, names=True))
    else:
        session.view.show(note("The last run changed no file."))
