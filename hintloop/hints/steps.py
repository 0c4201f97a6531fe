"""Reduces a finished call to what the loop detector compares."""

import re
from collections.abc import Callable, Sequence

from hintloop.hints.loops import Step
from hintloop.messages import Json
from hintloop.text import one_line

_SUBJECTS = ("command", "pattern", "file_path", "notebook_path", "path", "url", "query", "bash_id")
_COMPARED = 30_000  # characters at the end of a command's output
# What differs between two runs of one failure: durations, times, addresses, line numbers after
# an edit, and the names of temporary files.
_NOISE = re.compile(
    r"\b\d+(\.\d+)? ?(m?s|secs?|seconds)\b|\b\d\d?:\d\d:\d\d([.,]\d+)?|\b0x[0-9a-fA-F]{6,}"
    r"|\bline \d+|(?<=[a-z]):\d+(?=[:)])|/tmp\.?\w{6,}|/pytest-\d+"
)
_WAITS = re.compile(r"\b(sleep|wait)\b")


def as_step(
    tool: str,
    params: Json,
    result: Json,
    changed: Sequence[str],
    *,
    check: bool,
    jobs_running: bool,
    hide: Callable[[str], str],
) -> Step:
    output, code = str(result.get("output", "")), result.get("exit_code")
    silent = "exit_code" in result and not output.strip()  # as when grep finds nothing
    failed = "error" in result or bool(code and not silent)
    if saved_as := result.get("output_file"):  # a new name each time
        output = output.replace(str(saved_as), "")
        result = {**result, "output": output, "output_file": ""}
    if "exit_code" in result and (failed or check):
        result = {"exit_code": code, "output": _NOISE.sub("", output[-_COMPARED:])}
    call = hash((tool, _canonical({k: v for k, v in params.items() if k != "description"})))
    subject = next((str(params[name]) for name in _SUBJECTS if name in params), "")
    edits = changed and ("file_path" in params or "notebook_path" in params)
    polls = tool == "BashOutput" and result.get("status") == "running"
    return Step(
        call,
        hash((call, _canonical(result))),
        f"{tool[:40]}({one_line(hide(subject)[:500], 60)})",
        failed=failed,
        clean=not failed and (check or silent),
        changed=bool(changed),
        file=changed[0] if edits else "",
        waiting=polls or (jobs_running and tool == "Bash" and bool(_WAITS.search(subject))),
    )


def _canonical(value: object) -> object:
    if isinstance(value, dict):
        return frozenset((key, _canonical(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_canonical, value))
    return value if isinstance(value, str) else repr(value)
