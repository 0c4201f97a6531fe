"""SWE-bench: resolve a real issue in a real project."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hintloop import ConfigError
from hintloop.evals.suites.records import read_records
from hintloop.evals.task import PYTEST, PYTHON, Task
from hintloop.messages import Json

_PROMPT = """\
Resolve this issue in {repo}, which is checked out here. Tests that you cannot see will judge \
the change.

<issue>
{problem_statement}
</issue>"""
_NEEDED = ("instance_id", "repo", "base_commit", "problem_statement", "test_patch")
_PYTEST_LINE = re.compile(r"^(PASSED|XFAIL|XPASS|FAILED|ERROR) (\S+)(.*)", re.MULTILINE)
# A docstring's first line may stand between a Django test's name and its outcome.
_DJANGO_LINE = re.compile(
    r"^(\w+) \(([\w.]+?)(?:\.\1)?\)(?:\n(.*?))? \.\.\. (?:(?s:.*?)\n)??"
    r"(ok|expected failure|FAIL|ERROR|skipped .*|unexpected success)$",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Passes:
    """The named tests decide. Others in their files may fail, so the exit code says nothing."""

    names: tuple[str, ...]

    def __call__(self, exit_code: int, output: str) -> str | None:
        outcomes = set(_outcomes(output))
        missing = [n for n in self.names if (n, True) not in outcomes or (n, False) in outcomes]
        if not missing:
            return None
        return f"{len(missing)} of {len(self.names)} tests did not pass, such as {missing[0]}."


def _outcomes(output: str) -> Iterator[tuple[str, bool]]:
    """Under each spelling that the records use: whole, cut at a space, or with no file."""
    for outcome, name, rest in _PYTEST_LINE.findall(output):
        for spelling in (name, name + rest.partition(" - ")[0], name.rpartition("::")[2]):
            yield spelling, outcome not in ("FAILED", "ERROR")
    for test, case, docstring, outcome in _DJANGO_LINE.findall(output):
        for spelling in (f"{test} ({case})", f"{test} ({case}.{test})", docstring):
            yield spelling, outcome in ("ok", "expected failure")


def load(path: Path, repositories: Path | None) -> Iterator[Task]:
    for where, record in read_records(path, _NEEDED, ["patch"]):
        if not (must_pass := _names(record, "FAIL_TO_PASS", where)):
            raise ConfigError(f"{where} has no FAIL_TO_PASS.")
        yield Task(
            record["instance_id"],
            _PROMPT.format_map(record),
            _command(record),
            repository=str(_clone(repositories or path.parent, record["repo"])),
            commit=record["base_commit"],
            hidden=record["test_patch"],
            reference=record.get("patch") or None,
            fault=Passes((*must_pass, *_names(record, "PASS_TO_PASS", where))),
            test_seconds=1800,
            source_folders=("src", "lib", "."),
        )


def _names(record: Json, field: str, where: str) -> list[str]:
    names = record.get(field) or "[]"
    with suppress(TypeError, ValueError):
        names = json.loads(names)
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ConfigError(f"{where}: {field} must be a list of test names.")
    return names


def _clone(folder: Path, repo: str) -> Path:
    names = (repo, repo.replace("/", "__"), repo.rpartition("/")[2])
    found = (folder / name for name in names if (folder / name).is_dir())
    return next(found, folder / names[-1])


def _command(record: Json) -> str:
    files = re.findall(r"^\+\+\+ b/(.+\.py)\s*$", record["test_patch"], re.MULTILINE)
    if record["repo"] != "django/django":
        return f"{PYTEST} -rA --tb=short --continue-on-collection-errors {shlex.join(files)}"
    modules = [f.removeprefix("tests/").removesuffix(".py").replace("/", ".") for f in files]
    return f"{PYTHON} tests/runtests.py --verbosity 2 --parallel 1 {shlex.join(modules)}"
