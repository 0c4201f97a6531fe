"""What an agent knows about its own work. Tools update it, and the hint reports it."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from hintloop.config.projects import is_remote
from hintloop.config.secrets import Secrets
from hintloop.config.services import KEY_VARIABLES
from hintloop.errors import ConfigError
from hintloop.hints.engine import HintEngine, HintSource
from hintloop.knowledge import reserved_paths
from hintloop.knowledge.loader import Knowledge
from hintloop.knowledge.subfolders import Subfolders
from hintloop.messages import Json
from hintloop.permissions.actions import Mode
from hintloop.permissions.policy import Policy
from hintloop.workspace import Workspace, launch
from hintloop.workspace.shell import Shell

MAX_FILES = 1000  # remembered as read, and as edited

T = TypeVar("T")


class LatestFiles(dict[str, T]):
    """By real path, in the order in which they were last set. The oldest are forgotten."""

    def __setitem__(self, path: str, value: T) -> None:
        self.pop(path, None)
        super().__setitem__(path, value)
        if len(self) > MAX_FILES:
            for oldest in list(self)[:-MAX_FILES]:  # a list, since reads run side by side
                self.pop(oldest, None)

    update = MutableMapping.update  # dict's own skips __setitem__


@dataclass
class Budget:
    """What the current run may use, and has used. Sub-agents count towards `cost`."""

    iteration: int = 0
    max_iterations: int | None = None
    cost: float = 0.0
    max_cost: float | None = None
    context_tokens: int = 0
    context_window: int | None = None


class SystemState:
    """Tools that are given one state share its shell, its jobs and its record of files read."""

    def __init__(
        self,
        working_directory: str | os.PathLike[str] | None = None,
        *,
        env: Mapping[str, str] | None = None,
        hints: Iterable[HintSource] = (),
        workspace: str | None = None,
    ) -> None:
        self.hints = HintEngine(hints)
        # `root` is a path in the workspace. The host files what it keeps under `project`.
        self.root = self.project = str(folder := project_root(working_directory))
        self.address: str | None = None  # of a remote workspace
        self.workspace = Workspace(launch.local(env))
        if workspace not in (None, "local"):
            self._go_remote(workspace, folder, env)
        self.parent: SystemState | None = None
        self.read_only = False  # for a sub-agent that stays in plan mode, whatever its parent's
        self.secrets = Secrets((name, os.environ.get(name, "").strip()) for name in KEY_VARIABLES)
        self.searxng_url = os.environ.get("SEARXNG_URL", "").strip() or None  # for WebSearch
        self.notices: list[str] = []  # for the user, from any part or thread; the loop takes them
        self.knowledge = Knowledge(self.project, self.notices)
        self.policy = Policy(self.notices)
        self.shell = Shell(self.root)
        self.sends_hints = True  # off only to measure what they are worth
        self.files_changed: set[str] = set()  # by the current run, as absolute paths
        self._permission_mode: Mode = "auto"
        self._working_mode: Mode = "auto"
        self._start_blank()

    def _go_remote(self, workspace: object, folder: Path, env: Mapping[str, str] | None) -> None:
        from hintloop.workspace.remote.address import parse
        from hintloop.workspace.remote.workspace import RemoteWorkspace

        address = parse(workspace)
        self.workspace = remote = RemoteWorkspace(address, folder, env)
        self.root, self.project = remote.root, address.project(folder)
        self.address = address.pinned(folder)

    def _start_blank(self) -> None:
        self.budget = Budget()
        self.subfolders = Subfolders()
        self.todos: list[Json] = []
        self.tool_calls: Counter[str] = Counter()
        self.files_read: dict[str, str] = LatestFiles()  # with the version last seen
        self.files_edited: dict[str, bool] = (
            LatestFiles()
        )  # an ordered set, over the whole conversation

    @property
    def host_root(self) -> str | None:
        """The project's folder, if the host's own code may look there."""
        return None if is_remote(self.project) else self.root

    @property
    def current_directory(self) -> str:
        return self.shell.directory

    @property
    def open_todos(self) -> list[Json]:
        return [todo for todo in self.todos if todo["status"] != "completed"]

    @property
    def permission_mode(self) -> Mode:
        if self.read_only:
            return "plan"
        return self.parent.permission_mode if self.parent else self._permission_mode

    @permission_mode.setter
    def permission_mode(self, mode: Mode) -> None:
        self._permission_mode = mode
        if mode != "plan":
            self._working_mode = mode

    def leave_plan_mode(self) -> None:
        """Goes back to the mode that held before."""
        self._permission_mode = self._working_mode

    def copy_mode(self, other: "SystemState") -> None:
        """Takes its permission mode, and the one that an agreed plan leads back to."""
        self._permission_mode, self._working_mode = other._permission_mode, other._working_mode

    def resolve(self, path: str) -> str:
        """An absolute path. A relative one follows the shell's directory."""
        if path.startswith(reserved_paths.PREFIX):
            return path
        # `..` stays in, since what it means after a link is for the workspace to say.
        return str(Path(self.current_directory, self.workspace.machine.expand_user(path)))

    def display(self, path: str) -> str:
        """The short form of an absolute path, which `resolve` takes back."""
        inside = Path(path).is_relative_to(self.current_directory)
        short = str(Path(path).relative_to(self.current_directory)) if inside else path
        return path if short.startswith("~") else short

    def record_call(
        self, tool: str, params: Json, result: Json, changed: Sequence[str] = ()
    ) -> None:
        """Notes a finished call and the files that it changed. A failed result has `error`."""
        self.tool_calls[tool] += 1
        self.files_edited.update(dict.fromkeys(changed[-MAX_FILES:], True))
        self.hints.observe(self, tool, params, result, changed)

    def get_system_hint(self) -> str:
        """The `<system_hint>` that the next request would end with. Asking changes nothing."""
        return self.hints.preview(self).text

    def forget(self) -> None:
        """Earlier turns have left the history, so what they told must be told again."""
        self.hints.forget()
        self.subfolders = Subfolders()

    def child(self, *, read_only: bool = False) -> "SystemState":
        """A sub-agent's state: the same workspace and permissions, and a blank memory."""
        child = copy(self)
        child.parent, child.shell, child.hints = self, self.shell.child(), self.hints.child()
        child._start_blank()
        child.read_only = read_only
        return child

    def snapshot(self) -> Json:
        """A JSON-safe copy of all that a resumed conversation needs. It is not masked."""
        remote = {"workspace": self.address, "project": self.project}
        return {
            **({"remote": remote} if self.address else {}),
            "shell": self.shell.snapshot(),
            "hints": self.hints.snapshot(),
            "subfolders": list(self.subfolders.told),
            "todos": list(self.todos),
            "tool_calls": dict(self.tool_calls),
            "files_read": dict(self.files_read),
            "files_edited": dict(self.files_edited),
        }

    def restore(self, saved: Json) -> None:
        self.shell.restore({"directory": self.root} | saved.get("shell", {}))
        self.hints.restore(saved.get("hints", {}))
        self.subfolders = Subfolders(saved.get("subfolders"))
        self.todos = list(saved.get("todos", []))
        self.tool_calls = Counter(saved.get("tool_calls", {}))
        self.files_read = LatestFiles(saved.get("files_read", {}))
        self.files_edited = LatestFiles(saved.get("files_edited", {}))

    def close(self) -> None:
        """Ends the worker and every process that it started."""
        self.workspace.close()


def project_root(directory: str | os.PathLike[str] | None) -> Path:
    try:
        root = Path(directory or ".").expanduser().resolve()
    except (ValueError, RuntimeError, OSError) as error:
        raise ConfigError(f"The working directory {directory!r} cannot be used: {error}") from None
    if not root.is_dir():
        raise ConfigError(f"The working directory {root} does not exist or is not a folder.")
    return root
