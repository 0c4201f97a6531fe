"""Whether the project has been checked since it last changed."""

import re
from collections.abc import Collection, Iterable

from hintloop.hints.check_commands import CheckCommand, read_check
from hintloop.messages import Json

_KEPT_PATHS = 100
_KEPT_JOBS = 20
_KEPT_COMMAND = 200
_DID_NOT_START = (126, 127)  # the shell's own codes, for a program that it cannot run or find
# How launchers say the same.
_NOT_THERE = re.compile(
    r"(\S*python[\w.]*: No module named|npm (error|ERR!) Missing script|error: Failed to spawn"
    r"|make: \*\*\* No rule to make target \S+\.\s+Stop)"
)
_NO_TESTS = re.compile(r"^Ran 0 tests in ", re.MULTILINE)


class Verification:
    """An agent and its sub-agents keep one, since they work on one project."""

    def __init__(self) -> None:
        self.commands: Collection[str] = ()  # configured, so they count whatever they run
        self.verified: bool | None = None
        self.last_check = ""
        self.unchecked: list[str] = []  # paths, the latest first
        self.revision = 0  # counts changes
        self._jobs: dict[str, tuple[str, CheckCommand, int]] = {}

    def note_change(self, paths: Iterable[str]) -> None:
        self.verified, self.revision = None, self.revision + 1
        latest_first = dict.fromkeys([*reversed([*paths]), *self.unchecked])
        self.unchecked = list(latest_first)[:_KEPT_PATHS]

    def note_check(self, command: str, passed: bool) -> None:
        self.verified, self.last_check, self.unchecked = passed, command[:_KEPT_COMMAND], []

    def note_command(self, command: str, result: Json, *, changed: bool) -> CheckCommand | None:
        """Call it after `note_change` for the files that the command itself changed."""
        check = read_check(command, self.commands)
        if check and (job := result.get("background_job_id")):
            self._jobs[job] = (command, check, self.revision)
            self._jobs = dict(list(self._jobs.items())[-_KEPT_JOBS:])
        elif check and (check.ends_there or not changed):
            self._judge(command, check, result)
        return check

    def note_job(self, job: str, result: Json) -> None:
        """A check in the background counts once it is seen to end, if nothing changed meanwhile."""
        if job in self._jobs and result.get("exit_code") is not None:
            command, check, revision = self._jobs.pop(job)
            if revision == self.revision and check.ends_there:
                self._judge(command, check, result)

    def _judge(self, command: str, check: CheckCommand, result: Json) -> None:
        code, output = result.get("exit_code"), str(result.get("output", ""))
        ran = result.get("timed_out") or code not in (None, *_DID_NOT_START)
        ran = ran and not _NOT_THERE.match(output)
        passed = code == 0 and "error" not in result
        empty = _NO_TESTS.search(output[-300:]) or (check.script and not output.strip())
        if check.conclusive and ran and not (passed and empty):
            self.note_check(command, passed)

    def snapshot(self) -> Json:
        saved = {
            "check": self.last_check,
            "unchecked": [*self.unchecked],
            "revision": self.revision,
        }
        return saved if self.verified is None else {**saved, "verified": self.verified}

    def restore(self, saved: Json) -> None:
        self.verified, self.last_check = saved.get("verified"), saved.get("check", "")
        self.unchecked = list(saved.get("unchecked", ()))
        self.revision = saved.get("revision", 0)
        self._jobs.clear()
