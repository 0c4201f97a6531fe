"""A hook that is a command in trusted settings. It gets JSON on stdin, and may print JSON."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hintloop.config.projects import is_remote
from hintloop.config.services import KEY_VARIABLES
from hintloop.errors import ConfigError, HintloopError
from hintloop.hooks import HookCall, HookResult
from hintloop.runtime import CancelToken, current_token
from hintloop.text import one_line

_BLOCKS = 2  # the exit code


@dataclass(frozen=True)
class CommandHook:
    command: str
    tools: list[str] | None = None
    timeout: float = 60

    @classmethod
    def read(cls, entry: Any) -> "CommandHook":
        match {"tools": [], "timeout": 60} | (
            entry if isinstance(entry, dict) else {"command": entry}
        ):
            case {
                "command": str(text),
                "tools": list(tools),
                "timeout": int() | float() as limit,
                **rest,
            } if not rest:
                return cls(text, tools or None, limit)
        raise ConfigError(
            'A hook is a function, a command, or {"command": ..., "tools": [...], "timeout": '
            f"seconds}}, not {one_line(repr(entry), 80)}."
        )

    def __call__(self, call: HookCall) -> Any:
        if self.tools and call.tool and call.tool not in self.tools:
            return None
        code, output, errors = self._run(json.dumps(asdict(call)), call.root)
        if code == _BLOCKS:
            return HookResult(block=errors or output or f"`{self.command}` gave no reason.")
        if code:
            raise HintloopError(f"`{self.command}` exited with {code}: {one_line(errors, 300)}")
        return json.loads(output) if output.startswith("{") else HookResult(context=output or None)

    def _run(self, data: str, root: str) -> tuple[int, str, str]:
        process = subprocess.Popen(
            self.command,
            shell=True,
            cwd=Path.home() if is_remote(root) else root,
            env={name: value for name, value in os.environ.items() if name not in KEY_VARIABLES},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
        )
        token = current_token.get() or CancelToken()
        token.callbacks.add(lambda: _kill(process))
        with process:
            try:
                output, errors = process.communicate(data, 0 if token.cancelled else self.timeout)
            except subprocess.TimeoutExpired:
                _kill(process)
                raise HintloopError(f"`{self.command}` ran past {self.timeout:g} s") from None
        return process.returncode, output.strip(), errors.strip()


def _kill(process: "subprocess.Popen[str]") -> None:
    if process.returncode is None:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
