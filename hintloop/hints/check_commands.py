"""Reads a shell command: does it run a check, and does its exit status speak for that check?"""

import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from hintloop.hints.check_programs import is_test_script, may_hold_check, runs_check
from hintloop.permissions.commands.syntax import (
    Command,
    Compound,
    Pipeline,
    Script,
    parse,
    walk,
    words_of,
)

_LONGEST = 10_000  # characters of a command that is worth parsing
_FILTERS = {"head", "tail", "grep", "cat", "wc"}
_INERT = {"cd", "echo", "pwd", "true", ":", "set"}
_ENDS_THE_SHELL = {"exit", "exec", "return", "trap"}
_SAFE_VARIABLE = re.compile(
    r"CI|TZ|LANG|LC_\w+|(NO|FORCE)_COLOR|NODE_ENV|RUST_BACKTRACE|DJANGO_SETTINGS_MODULE"
    r"|PYTHON(PATH|DONTWRITEBYTECODE|UNBUFFERED|HASHSEED|WARNINGS)"
)
# Options with which a launcher or a check runs some other program, or fetches one.
_RUNS_MORE = re.compile(
    r"(--(with[\w-]*|from|package|call|eval|exec|config|split-string)|-(toolexec|exec|wrapper))"
    r"(=.*)?"
)


@dataclass(frozen=True)
class CheckCommand:
    conclusive: bool  # exit status 0 means that a check ran and passed
    ends_there: bool = True  # nothing after that check could have changed a file
    script: bool = False  # a test file run by itself, which may only define its tests


def read_check(command: str, configured: Collection[str] = ()) -> CheckCommand | None:
    """None if the command runs no check of the project as it stands."""
    if command.strip() in map(str.strip, configured):
        return CheckCommand(conclusive=True)
    if len(command) > _LONGEST or not (configured or may_hold_check(command)):
        return None
    script = parse(command) or ()
    stages = list(walk(script))
    checks = [s for s in stages if isinstance(s, Command) and _is_check(s, configured)]
    if not checks:
        return None
    decisive = {id(stage) for stage in _decisive(script, set())}
    counted = [check for check in checks if id(check) in decisive]
    if not counted or any(isinstance(s, Compound) and s.kind == "function" for s in stages):
        return CheckCommand(conclusive=False)
    last = next(n for n, stage in enumerate(stages) if stage is counted[-1])
    if any(map(_swaps_files, stages[:last])) and any(map(_swaps_files, stages[last:])):
        return None  # as in `git stash && pytest && git stash pop`, it checked other code
    return CheckCommand(
        conclusive=True,
        ends_there=all(_only_looks(stage) for stage in stages[last + 1 :]),
        script=all(is_test_script(c.argv) and not _listed(c, configured) for c in counted),
    )


def is_check(command: str, root: str | None = None) -> bool:
    """Whether a command runs a check, and besides that only harmless things.

    No argument may lead out through `..` or `~`, and an absolute one must be inside `root`.
    A check runs the project's own code, so this says what a command is for, not what it can do.
    """
    script = parse(command) if len(command) <= _LONGEST else None
    if not script or any(pipeline.then == "&" for pipeline in script):
        return False
    found = False
    for pipeline in script:
        for position, stage in enumerate(pipeline.stages):
            if not isinstance(stage, Command) or not _is_plain(stage, root):
                return False
            if runs_check(stage.argv):
                found = True
            elif not _is_harmless(stage.argv, piped=position > 0):
                return False
    return found


def _is_check(command: Command, configured: Collection[str]) -> bool:
    return runs_check(command.argv) or _listed(command, configured)


def _listed(command: Command, configured: Collection[str]) -> bool:
    return any(
        text.strip() in (" ".join(command.argv), shlex.join(command.argv)) for text in configured
    )


def _decisive(script: Script, options: set[str]) -> Iterator[Command]:
    """The commands that must have run and succeeded if the script did."""
    chain: list[Command] = []  # those of the list of && and || that is being read
    before = ";"
    for position, pipeline in enumerate(script, 1):
        argv = _lone_argv(pipeline)
        if before == "||" and argv in (["exit"], ["exit", "1"]):
            yield from chain if pipeline.then == ";" else ()
        elif any(isinstance(s, Command) and _ends_the_shell(s) for s in walk((pipeline,))):
            return
        elif before == "||":
            chain = []
        else:
            chain += _deciding_stages(pipeline, options)
        alone = before == pipeline.then == ";"
        if argv[:1] == ["set"]:
            certain = before == ";" and all(p.then != "&" for p in script)
            options = _set_options(options, argv[1:], certain=certain)
        simple = all(isinstance(stage, Command) for stage in pipeline.stages)
        stops_on_failure = "errexit" in options and alone and simple
        if stops_on_failure or (pipeline.then == ";" and position == len(script)):
            yield from chain
        before = ";" if pipeline.then == "&" else pipeline.then
        chain = [] if before == ";" else chain


def _deciding_stages(pipeline: Pipeline, options: set[str]) -> Iterator[Command]:
    if pipeline.negated:
        return
    for stage in pipeline.stages if "pipefail" in options else pipeline.stages[-1:]:
        if isinstance(stage, Command):
            yield stage
        elif stage.kind in ("subshell", "group"):
            # Bash ignores `set -e` in a group that is part of a list, so it is not relied on.
            yield from _decisive(stage.body, (options - {"errexit"}) | {"nested"})


def _lone_argv(pipeline: Pipeline) -> list[str]:
    first, *rest = pipeline.stages
    return first.argv if isinstance(first, Command) and not rest else []


def _ends_the_shell(command: Command) -> bool:
    return bool(_ENDS_THE_SHELL.intersection(command.argv[:1]))


def _set_options(options: set[str], arguments: list[str], *, certain: bool) -> set[str]:
    if any(word.startswith("+") for word in arguments):
        return options & {"nested"}
    if not certain:
        return options
    errexit = any(re.fullmatch(r"-[a-z]*e[a-z]*|errexit", word) for word in arguments)
    if errexit and "nested" not in options:
        options = options | {"errexit"}
    return options | {"pipefail"} if "pipefail" in arguments else options


def _only_looks(stage: Command | Compound) -> bool:
    if isinstance(stage, Compound):
        return True  # its commands are judged one by one
    harmless = _INERT | _FILTERS | {"ls", "tee", "exit"}
    looks = stage.argv[:2] in (["git", "status"], ["git", "diff"])
    return (looks or harmless.issuperset(stage.argv[:1])) and not _writes(stage)


def _swaps_files(stage: Command | Compound) -> bool:
    swaps = (["git", "stash"], ["git", "checkout"], ["git", "switch"])
    return isinstance(stage, Command) and stage.argv[:2] in swaps


def _writes(command: Command) -> bool:
    return any(r.writes and r.target.value != "/dev/null" for r in command.redirects)


def _is_harmless(argv: list[str], *, piped: bool) -> bool:
    match argv:
        case ["cd", *rest]:
            return len(rest) == 1 and not rest[0].startswith("-")
        case ["source" | ".", path]:
            return path.endswith("/bin/activate")
        case [program, *_]:
            return program in _INERT or (piped and program in _FILTERS)
    return False


def _is_plain(command: Command, root: str | None) -> bool:
    """Nothing in it is computed, written to, or outside the project."""
    if _writes(command) or any(w.value is None and w.text != "$?" for w in words_of(command)):
        return False
    names = [name for name, _ in command.assignments]
    names += [word.partition("=")[0] for word in command.argv if re.match(r"[A-Z_]+=", word)]
    words = [*command.argv[1:], *(value.value or "" for _, value in command.assignments)]
    words += [r.target.value or "" for r in command.redirects if r.opens_file and not r.writes]
    return all(map(_SAFE_VARIABLE.fullmatch, names)) and all(
        _stays_inside(word, root) and not _RUNS_MORE.fullmatch(word) for word in words
    )


def _stays_inside(word: str, root: str | None) -> bool:
    for part in re.split(r"[=:,\s]|^-[A-Za-z]+(?=[/.~])", word):
        path = PurePosixPath(part)
        if ".." in path.parts or part.startswith("~"):
            return False
        if path.is_absolute() and not (root and path.is_relative_to(root)):
            return False
    return True
