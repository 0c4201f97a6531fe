"""The shell as the model sees it: one directory and one set of variables, kept between calls."""

from dataclasses import dataclass

from hintloop.messages import Json
from hintloop.workspace.client import Workspace


@dataclass(frozen=True)
class Outcome:
    """How a command ended. `exit_code` is None if it was stopped."""

    output: str
    exit_code: int | None
    timed_out: bool = False


@dataclass(frozen=True)
class JobStatus:
    command: str
    status: str  # running, exited, killed, or lost with its worker
    exit_code: int | None = None

    def __str__(self) -> str:
        return f"exited with code {self.exit_code}" if self.status == "exited" else self.status


class Shell:
    name = "bash"

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.variables: dict[str, str] = {}  # exported by commands

    def run(self, workspace: Workspace, command: str, timeout: float) -> Json:
        result = workspace.request(
            "commands.run",
            command=command,
            directory=self.directory,
            variables=self.variables,
            timeout=timeout,
        )
        self.directory, self.variables = result.pop("directory"), result.pop("variables")
        return result

    def run_helper(
        self, workspace: Workspace, command: str, timeout: float, directory: str | None = None
    ) -> Outcome:
        """Runs a command with the shell's variables, and keeps nothing that it changes."""
        helper = self.child()
        helper.directory = directory or self.directory
        ran = helper.run(workspace, command, timeout)
        code = None if ran["timed_out"] else ran["exit_code"]
        return Outcome(ran["output"], code, ran["timed_out"])

    def job_statuses(self) -> dict[str, JobStatus]:
        """Every background job, by id. It asks a worker only if one may still be running."""
        return {}

    def child(self) -> "Shell":
        """A sub-agent's shell, which starts where this one is and then goes its own way."""
        child = Shell(self.directory)
        child.restore(self.snapshot())
        return child

    def snapshot(self) -> Json:
        return {"directory": self.directory, "variables": dict(self.variables)}

    def restore(self, saved: Json) -> None:
        self.directory = saved.get("directory", self.directory)
        self.variables = dict(saved.get("variables", {}))
