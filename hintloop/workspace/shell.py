"""The shell as the model sees it: one directory and one set of variables, kept between calls."""

from hintloop.messages import Json
from hintloop.workspace.client import Workspace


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
