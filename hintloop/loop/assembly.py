"""Builds a session from the arguments of `CodingAgent`."""

from pathlib import Path

from hintloop.checkpoints import Checkpoints
from hintloop.config.paths import home
from hintloop.config.projects import is_remote
from hintloop.config.variables import Variables, load_variables
from hintloop.conversation import portable
from hintloop.conversation.journal import Journal
from hintloop.conversation.store import FileStore
from hintloop.errors import ConfigError
from hintloop.knowledge.loader import Knowledge
from hintloop.loop import recovery
from hintloop.loop.hook_runner import HookRunner
from hintloop.loop.options import Options
from hintloop.loop.session import Session
from hintloop.mcp import servers
from hintloop.permissions.approvals import Approvals
from hintloop.permissions.setup import configure
from hintloop.providers.model_set import ModelSet
from hintloop.system_state import SystemState
from hintloop.telemetry.recorder import chosen
from hintloop.tool_registry import ToolRegistry

DEFAULT_MAX_ITERATIONS = 50


def assemble(given: Options) -> tuple[Session, int]:
    """The session, and how many iterations a run gets unless it says otherwise."""
    journal, state = _journal(given), None
    try:
        former_root, former_address = portable.last_place(journal.conversation)
        former_root = former_root or portable.root_of(given.messages)
        state = _state(given, former_root, former_address)
        session, variables = _session(given, journal, state)
        if given.messages is not None:
            recovery.load_messages(session, given.messages)
        if given.resume or given.messages:
            recovery.take_over(session, former_root)
    except BaseException:
        journal.abandon()
        if state:
            state.close()
        raise
    return session, variables.number("MAX_ITERATIONS") or DEFAULT_MAX_ITERATIONS


def _journal(given: Options) -> Journal:
    store = FileStore() if given.store is None else given.store
    if given.resume:
        return Journal.resume(store, given.resume, save=given.save)
    wanted = given.conversation_id
    if wanted and any(header["id"] == wanted for header, _ in store.list()):
        raise ConfigError(f"Conversation {wanted} exists already. Resume it, or use a new id.")
    return Journal(store if given.save else None, wanted)


def _state(given: Options, former_root: str | None, former_address: str | None) -> SystemState:
    """A conversation goes on where it worked, and never moves to the host unasked."""
    address = given.workspace
    if address is None:
        address = former_address
        if wanted := portable.workspace_of(given.messages):  # not our record, so it starts nothing
            raise ConfigError(
                f"These messages are from {wanted}. Give workspace= that, or 'local'."
            )
    former_folder = None if is_remote(former_root or "") else former_root
    directory = given.working_directory or former_folder
    return SystemState(directory, env=given.env, hints=given.hints, workspace=address)


def _session(given: Options, journal: Journal, state: SystemState) -> tuple[Session, Variables]:
    setup = configure(
        state,
        permission_mode=given.permission_mode,
        allow=given.allow,
        deny=given.deny,
        sandbox=given.sandbox,
        extra_directories=given.extra_directories,
        secrets=given.secrets,
        env=given.env,
        trust_project=given.trust_project,
        load_settings=given.load_settings,
    )
    folder = Path(state.host_root) if state.host_root else None
    variables = load_variables(folder, files=given.load_settings, trusted=setup.trusted)
    state.notices += variables.notices
    for name, value in variables.keys:
        state.secrets.add_key(name, value)
    check = _check_command(given.check or setup.settings.get("check"))
    state.sends_hints = given.system_hint
    state.hints.commands = [check] if check else []
    state.knowledge = Knowledge(state.project, state.notices, personal=given.load_settings)
    state.budget.max_cost = given.max_cost
    state.searxng_url = variables.get("SEARXNG_URL")
    session = Session(
        _models(given, variables, state),
        _registry(given, folder, setup.trusted),
        state,
        journal,
        Approvals(given.approver, given.wait_for_approval),
        Checkpoints(state, setup.folders, save=given.save and state.workspace.lasting),
        instructions=given.system_prompt,
        check=check,
        telemetry=given.telemetry and chosen(given.telemetry),
        hooks=HookRunner(setup.settings.get("hooks"), given.hooks),
        mcp=servers.configured(
            given.mcp_servers,
            state.host_root,
            state.secrets,
            state.notices,
            trusted=setup.trusted,
            load_settings=given.load_settings,
        ),
    )
    return session, variables


def _models(given: Options, variables: Variables, state: SystemState) -> ModelSet:
    return ModelSet(
        variables,
        state.secrets,
        given.provider,
        given.model,
        given.api_key,
        given.base_url,
        small_model=given.small_model,
        fallback_models=given.fallback_models,
        effort=given.effort,
        context_window=given.context_window,
        client=given.client,
        notices=state.notices,
    )


def _registry(given: Options, root: Path | None, trusted: bool) -> ToolRegistry:
    registry = ToolRegistry(given.builtin_tools, user_tools=given.load_settings)
    if root and trusted and given.load_settings and root / ".hintloop" != home():
        registry.add_folder(root / ".hintloop")
    for tool in given.tools:
        registry.register(*tool if isinstance(tool, tuple) else (tool,))
    return registry


def _check_command(command: object) -> str | None:
    if command is None or isinstance(command, str):
        return command
    raise ConfigError(f"check must be one shell command, not {command!r}.")
