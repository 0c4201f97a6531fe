"""Turns an agent's arguments and the settings files into its policy and its workspace."""

import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar, cast

from hintloop.config import projects
from hintloop.config import settings as files
from hintloop.config.projects import PathLike
from hintloop.errors import ConfigError
from hintloop.permissions.actions import as_mode
from hintloop.permissions.policy import Policy
from hintloop.permissions.rules import NETWORK
from hintloop.system_state import SystemState
from hintloop.workspace import Workspace, launch
from hintloop.workspace.machine import Machine
from hintloop.workspace.sandbox import SandboxedWorkspace, probe
from hintloop.workspace.sandbox.layout import Access

if TYPE_CHECKING:
    from hintloop.workspace.remote.workspace import RemoteWorkspace

Item = TypeVar("Item", bound=PathLike)


@dataclass(frozen=True)
class Setup:
    trusted: bool
    settings: files.Settings
    folders: tuple[str, ...]  # the real paths of the root and the extra directories


def configure(
    state: SystemState,
    *,
    permission_mode: str | None = None,
    allow: Iterable[str] = (),
    deny: Iterable[str] = (),
    sandbox: str | None = None,
    extra_directories: Iterable[PathLike] = (),
    secrets: Mapping[str, str] | None = None,
    env: Mapping[str, str] | None = None,
    trust_project: bool = False,
    load_settings: bool = True,
) -> Setup:
    """Sets the state's mode, policy, secrets and workspace. None leaves a choice to settings."""
    root, machine = state.root, state.workspace.machine
    trusted = trust_project or (load_settings and projects.is_trusted(state.project))
    settings = _settings(state, trusted) if load_settings else files.Settings()
    mode = settings.get("permission_mode", "auto") if permission_mode is None else permission_mode
    state.permission_mode = as_mode(mode)

    extra = [_folder(os.fspath(path), machine) for path in _several(extra_directories)]
    extra += _listed_folders(settings, "extra_directories", state)
    writable = [] if state.address else _listed_folders(settings, "sandbox.writable", state)
    save = partial(projects.remember_rules, state.project) if load_settings else None
    policy = state.policy = Policy(
        state.notices, list(dict.fromkeys([root, *extra])), save, machine
    )
    kept = _remembered_rules(state.project, settings.notices) if load_settings else []
    network = [NETWORK] if settings.get("sandbox.network") else []
    state.notices += [
        *settings.notices,
        *policy.allow.add_all([*_several(allow), *settings.get("allow", []), *kept, *network]),
        *policy.deny.add_all([*_several(deny), *settings.get("deny", [])]),
    ]

    variables = launch.checked_variables("env", env) | launch.checked_variables("secrets", secrets)
    for name, value in (secrets or {}).items():
        state.secrets.add(name, value)
    choice = settings.get("sandbox.mode", "auto") if sandbox is None else sandbox
    if choice not in ("auto", "on", "off"):
        raise ConfigError(f"sandbox must be 'auto', 'on' or 'off', not {choice!r}.")
    if not state.address:
        state.workspace = _workspace(state, choice, launch.local(variables), writable)
    elif sandbox == "on":
        raise ConfigError("The sandbox is for this machine alone. Leave it out with a workspace.")
    else:
        remote = cast("RemoteWorkspace", state.workspace)
        remote.export(variables)
        state.notices += remote.route.notices
    return Setup(trusted, settings, policy.folders)


def _settings(state: SystemState, trusted: bool) -> files.Settings:
    if state.host_root:
        return files.load_settings(state.host_root, trusted=trusted)
    from hintloop.workspace.remote.settings import project_settings

    settings, remote = files.user_settings(), cast("RemoteWorkspace", state.workspace)
    settings.add(project_settings(remote, trusted, settings.notices))
    return settings


def _remembered_rules(project: str, notices: list[str]) -> list[str]:
    try:
        return projects.remembered_rules(project)
    except ConfigError as error:
        notices.append(f"Ignored this project's stored trust and rules. {error}")
        return []


def _workspace(
    state: SystemState, choice: str, plain: launch.Launch, writable: Sequence[str]
) -> Workspace:
    if choice == "off":
        return Workspace(plain)
    if choice == "on" and not (system := probe()).works:
        raise ConfigError(f"The sandbox is set to 'on'. {system.description}")
    # Held weakly, so that dropping an agent ends its workers at once.
    policy, owner = state.policy, weakref.proxy(state)
    denied = policy.deny.paths
    access = Access(policy.folders, writable, denied["read"], denied["edit"])
    return SandboxedWorkspace(
        plain,
        access,
        wanted=lambda: choice == "on" or owner.permission_mode != "bypass",
        network=lambda: policy.network,
    )


def _several(given: Iterable[Item] | Item) -> list[Item]:
    """One string stands for a list of one, not for its letters."""
    return [cast(Item, given)] if isinstance(given, str | os.PathLike) else list(given or ())


def _folder(given: str, machine: Machine) -> str:
    if not machine.is_folder(path := machine.expand_user(given)):
        raise ConfigError(f"The extra directory {path} does not exist or is not a folder.")
    return machine.real_path(path)


def _listed_folders(settings: files.Settings, key: str, state: SystemState) -> list[str]:
    machine = state.workspace.machine
    paths = [os.path.join(state.root, machine.expand_user(name)) for name in settings.get(key, [])]
    missing = [path for path in paths if not machine.is_folder(path)]
    settings.notices += [f"Skipped {path} in {key}: it is not a folder." for path in missing]
    return [machine.real_path(path) for path in paths if path not in missing]
