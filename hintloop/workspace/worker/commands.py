"""Runs each command in a fresh shell, which is handed the state that the last one left."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .call import Call

_WRAPPER = """
__state=$1 __command=$2
trap 'printf "%s\\0" "$PWD" >"$__state"
for __name in $(compgen -e); do printf "%s\\0" "$__name=${!__name}"; done >>"$__state"' EXIT
set --
eval "$__command"
"""
_OWN = ("_", "PWD", "OLDPWD", "SHLVL")


def run(
    call: Call, command: str, directory: str, variables: dict[str, str], timeout: float
) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "out"), "w+b") as output:
        state = Path(folder, "state")
        process = subprocess.Popen(
            ["bash", "-c", _WRAPPER, "bash", str(state), command],
            cwd=directory,
            env={**os.environ, **variables},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

        def kill() -> None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        call.on_cancel(kill)
        with suppress(subprocess.TimeoutExpired):
            process.wait(timeout)
        timed_out = process.returncode is None
        kill()
        if state.exists():
            directory, *pairs = os.fsdecode(state.read_bytes()).split("\0")[:-1]
            exported = dict(pair.split("=", 1) for pair in pairs)
            variables = {k: v for k, v in exported.items() if os.getenv(k) != v and k not in _OWN}
        output.seek(0)
        return {
            "output": output.read().decode("utf-8", "replace"),
            "exit_code": process.wait(),
            "timed_out": timed_out,
            "directory": directory,
            "variables": variables,
        }
