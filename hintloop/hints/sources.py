"""The built-in sources. Each looks at the state, and writes only what the model lacks."""

import re
from datetime import date
from typing import TYPE_CHECKING

from hintloop.hints.page import Page, listing

if TYPE_CHECKING:
    from hintloop.system_state import SystemState

_REMINDER_TURNS = 10
_MOST_TODOS = 50
_MOST_JOBS = 10
# Shares used, each told once. The context's first comes before compaction would.
_CONTEXT_SHARES, _COST_SHARES = (0.9, 0.6), (0.9, 0.75)
_MARKS = {"completed": "x", "in_progress": ">"}
_SECRET_NAME = re.compile(
    r"KEY|TOKEN|SECRET|PASS|PWD|PW$|CRED|AUTH|PRIVATE|COOKIE|SESSION|SIGN|SALT|DSN|(^|_)(PAT|PIN)$",
    re.IGNORECASE,
)
# No `@` or `?`, as in a URL that carries a password, and nothing as long as a token.
_PLAIN_VALUE = re.compile(r"(?!.*[\w-]{20})[\w./:,+ -]{0,60}")


def directory(state: "SystemState", page: Page) -> None:
    page.say(f"cwd: {page.path(state.current_directory)}")


def system(state: "SystemState", page: Page) -> None:
    if (facts := page.survey.system) and page.is_news("system", facts):
        text = f"{facts['system']}, {facts['shell']}, Python {facts['python']}"
        page.say(f"system: {page.quote(text, 100)}")
    page.say_if_news("date", f"date: {date.today()}")


def branch(state: "SystemState", page: Page) -> None:
    name = page.survey.branch
    if name is not None and page.is_news("branch", name) and (name or "branch" in page.told):
        page.say(f"git branch: {page.quote(name, 100) or 'none here'}")


def mode(state: "SystemState", page: Page) -> None:
    line = f"mode: {state.permission_mode}"
    if state.permission_mode == "plan":
        ending = "" if state.parent else ", and finish with ExitPlanMode"
        line += f" (change nothing{ending})"
    page.say_if_news("mode", line)


def counters(state: "SystemState", page: Page) -> None:
    counts = state.tool_calls.most_common()
    shown = (f"{page.quote(tool, 40)} {count}" for tool, count in counts[:8])
    page.say(f"calls: {listing(shown, 8, len(counts)) or 'none'}")


def todos(state: "SystemState", page: Page) -> None:
    left = state.open_todos
    changed = page.is_news("todos", state.todos)
    if not state.todos:
        return
    line = f"todos: {len(left)} open"
    current = next((todo for todo in left if todo["status"] == "in_progress"), None)
    if changed or (left and page.turn % _REMINDER_TURNS == 0):
        page.say(line)
        shown = state.todos
        if len(shown) > _MOST_TODOS:
            shown = sorted(left, key=lambda todo: todo is not current)[:_MOST_TODOS]
        for todo in shown:
            page.say(f"[{_MARKS.get(todo['status'], ' ')}] {page.quote(todo['content'], 200)}")
        if hidden := len(state.todos) - len(shown):
            page.say(f"and {hidden} more")
    elif left:
        doing = page.quote((current or left[0])["content"], 120)
        page.say(f"{line}; {'in progress' if current else 'next'}: {doing}")
    else:
        page.say(line)


def variables(state: "SystemState", page: Page) -> None:
    values = dict(state.shell.variables)
    if not (values or state.shell.removed or page.told.get("variables") or page.told.get("unset")):
        return
    changed, gone = page.changes("variables", values)
    removed = (name.removeprefix("env ") for name in state.shell.removed if name.startswith("env "))
    unset, _ = page.changes("unset", dict.fromkeys(removed))

    def shown(name: str) -> str:
        # Only a value that the model typed is certain to be no news to it.
        value = values[name]
        known = page.typed.get(name) == value and _PLAIN_VALUE.fullmatch(value)
        return page.quote(
            f"{name}={value}" if known and not _SECRET_NAME.search(name) else name, 99
        )

    if changed:
        page.say(f"env set: {listing(map(shown, changed))}")
    if unset:
        page.say(f"env unset: {listing(page.quote(name, 99) for name in unset)}")
    if gone := [name for name in gone if name not in unset]:
        page.say(f"env as at the start: {listing(page.quote(name, 99) for name in gone)}")


def jobs(state: "SystemState", page: Page) -> None:
    if (statuses := page.survey.jobs) is None:
        return
    changed, _ = page.changes("jobs", statuses)
    changed.sort(key=lambda job: statuses[job].status == "running")
    for job in changed[-_MOST_JOBS:]:
        page.say(f"job {job} ({page.quote(statuses[job].command, 60)}): {statuses[job]}")
    _, over = page.changes("running", {j: "" for j in statuses if statuses[j].status == "running"})
    if lost := [job for job in over if job not in statuses]:
        page.say(f"jobs that ended with the last session: {listing(lost)}")


def stale_files(state: "SystemState", page: Page) -> None:
    changed, _ = page.changes("stale", page.survey.stale)
    if changed:
        page.say(f"changed since you read: {_paths(state, page, changed)}")


def checks(state: "SystemState", page: Page) -> None:
    ledger = page.ledger
    if state.read_only:  # the changes are its parent's, and it can run no check
        return
    if ledger.verified is not None:
        outcome = "passed" if ledger.verified else "FAILED"
        line = f"check {outcome}: {page.quote(ledger.last_check, 60)}"
    elif ledger.unchecked:
        line = f"unchecked changes: {_paths(state, page, ledger.unchecked, 4)}"
    else:
        return
    news = page.is_news("checks", (line, ledger.revision))
    due = page.turn % _REMINDER_TURNS == 0 or _iterations_left(state, page) == 1
    if news or (due and not ledger.verified):
        page.say(line)


def budget(state: "SystemState", page: Page) -> None:
    used = state.budget
    if share := _low(used.context_tokens, used.context_window, _CONTEXT_SHARES):
        line = f"context: over {share:.0%} full. Keep reads and output small."
        page.say_if_news("context", line, "budget")
    payer = (state.parent or state).budget
    if (share := _low(payer.cost, payer.max_cost, _COST_SHARES)) and page.is_news("cost", share):
        spent = f"${payer.cost:.4g} of ${payer.max_cost:g}"
        page.say(f"cost: {spent} spent. Finish what matters most.", "budget")


def iterations(state: "SystemState", page: Page) -> None:
    left = _iterations_left(state, page)
    few = max(3, min(10, (state.budget.max_iterations or 0) // 5))
    if left == 1:
        line = "This is the last iteration. Give a final account of what is done and what is left."
        page.say_if_news("iterations", line, "budget")
    elif left and left <= few and page.is_news("iterations", left <= 3):
        page.say(f"{left} iterations left, counting this one.", "budget")


def _iterations_left(state: "SystemState", page: Page) -> int | None:
    """None outside the loop, where the count may be that of a run that has ended."""
    used = state.budget
    return used.max_iterations - used.iteration + 1 if used.max_iterations and page.live else None


def _low(used: float, limit: float | None, shares: tuple[float, ...]) -> float | None:
    return next((share for share in shares if limit and used >= share * limit), None)


def _paths(state: "SystemState", page: Page, paths: list[str], most: int = 8) -> str:
    return listing((page.path(state.display(path)) for path in paths[:most]), most, len(paths))


SOURCES = (
    *(directory, system, branch, mode, counters, todos),
    *(variables, jobs, stale_files, checks, budget, iterations),
)
