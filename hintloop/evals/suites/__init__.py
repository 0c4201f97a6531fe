"""Each suite is a module whose `load(path)` reads its own layout into tasks."""

from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from hintloop import ConfigError
from hintloop.evals.suites import custom, humaneval, polyglot, quixbugs, swebench
from hintloop.evals.task import Task, file_name

_LOADERS = {
    "polyglot": polyglot.load,
    "quixbugs": quixbugs.load,
    "humaneval": humaneval.load,
    "custom": custom.load,
}
SUITES = ("swebench", *_LOADERS)


def load(suite: str, path: Path, repositories: Path | None = None) -> list[Task]:
    if suite == "swebench" and not (repositories and repositories.is_dir()):
        raise ConfigError("swebench needs --repos, a folder with a clone of each task's project.")
    try:
        path.stat()
        found = _LOADERS[suite](path) if suite in _LOADERS else swebench.load(path, repositories)
        tasks = list(found)
    except OSError as error:
        raise ConfigError(f"Cannot read {error.filename or path}: {error.strerror}.") from None
    if not tasks:
        raise ConfigError(f"{path} holds no {suite} tasks. docs/evaluation.md gives the layout.")
    names = Counter(file_name(task.id).lower() for task in tasks)
    if twice := [task.id for task in tasks if names[file_name(task.id).lower()] > 1]:
        raise ConfigError(f"{path} has more than one task with the id {twice[0]}.")
    return tasks


def sources(suite: str, path: Path) -> list[Path]:
    """Where the answers are, which may be beyond `path`."""
    beyond = {"custom": custom.linked_answers, "polyglot": polyglot.all_languages}.get(suite)
    return [path, *(beyond(path) if beyond else ())]


def select(tasks: Sequence[Task], patterns: Sequence[str]) -> list[Task]:
    for pattern in patterns:
        if not any(fnmatchcase(task.id, pattern) for task in tasks):
            raise ConfigError(f"No task's id matches {pattern!r}. The first is {tasks[0].id}.")
    return [t for t in tasks if not patterns or any(fnmatchcase(t.id, p) for p in patterns)]
