"""A hook that is a command in trusted settings. It gets JSON on stdin, and may print JSON."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from hintloop.config.projects import is_remote
from hintloop.config.services import environment_without_keys
from hintloop.errors import ConfigError, HintloopError
from hintloop.hooks import HookCall, HookResult
from hintloop.mcp.tools import CALL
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
            } if not rest and limit > 0:
                return cls(text, tools or None, limit)
        raise ConfigError(
            'A hook is a function, a command, or {"command": ..., "tools": [...], "timeout": '
            f"seconds}}, not {one_line(repr(entry), 80)}."
        )

    def __call__(self, call: HookCall) -> Any:
        # Whether an MCP tool is offered directly depends on its server's size.
        inner = call.input.get("tool") if call.tool == CALL else call.tool
        if self.tools and call.tool and call.tool not in self.tools and inner not in self.tools:
            return None
        code, output, errors = self._run(json.dumps(asdict(call)), call.root)
        if code == _BLOCKS:
            return HookResult(block=errors or output or f"`{self.command}` gave no reason.")
        if code:
            said = one_line(errors or output, 300)
            raise HintloopError(f"`{self.command}` exited with {code}: {said}")
        return json.loads(output) if output.startswith("{") else HookResult(context=output or None)

    def _run(self, data: str, root: str) -> tuple[int, str, str]:
        """Its streams are files, since a job that it leaves behind would hold a pipe open."""
        with ExitStack() as stack:
            given, output, errors = (
                stack.enter_context(TemporaryFile("w+", encoding="utf-8", errors="replace"))
                for _ in range(3)
            )
            given.write(data)
            given.seek(0)
            process = subprocess.Popen(
                self.command,
                shell=True,
                cwd=Path.home() if is_remote(root) else root,
                env=environment_without_keys(),
                stdin=given,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )
            code = self._wait(process)
            output.seek(0)
            errors.seek(0)
            return code, output.read().strip(), errors.read().strip()

    def _wait(self, process: subprocess.Popen[bytes]) -> int:
        token = current_token.get() or CancelToken()
        token.callbacks.add(lambda: _kill(process))
        with process:
            try:
                return process.wait(0 if token.cancelled else self.timeout)
            except subprocess.TimeoutExpired:
                _kill(process)
                raise HintloopError(f"`{self.command}` ran past {self.timeout:g} s") from None


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
