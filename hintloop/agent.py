"""`CodingAgent`: puts the parts together, and lets one run at a time use them."""

import asyncio
import os
import threading
import weakref
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self

from hintloop.config.variables import load_variables
from hintloop.conversation import portable
from hintloop.conversation.journal import Journal
from hintloop.conversation.store import FileStore, Store
from hintloop.errors import AgentBusy, ConfigError
from hintloop.events import ApprovalRequest, Usage
from hintloop.hints.engine import HintSource
from hintloop.loop.driver import Driver
from hintloop.loop.session import Session
from hintloop.messages import Json
from hintloop.permissions.actions import as_mode
from hintloop.permissions.approvals import Answer, Approvals, Approver
from hintloop.providers.models import Models
from hintloop.providers.protocol import Provider
from hintloop.run import Run
from hintloop.runtime import Caller, LoopThread, in_thread, shared
from hintloop.system_state import SystemState
from hintloop.tool_registry import ToolRegistry, ToolSource
from hintloop.tools.base import BaseTool

DEFAULT_MAX_ITERATIONS = 50


class CodingAgent:
    """One conversation with a model that works in one project. Close it, or use `with`."""

    def __init__(
        self,
        api_key: str | None = None,
        model: str | None = None,
        base_url: str | None = None,
        provider: str | Provider | None = None,
        *,
        working_directory: str | os.PathLike[str] | None = None,
        system_prompt: str | None = None,
        max_cost: float | None = None,
        env: Mapping[str, str] | None = None,
        load_settings: bool = True,
        tools: Iterable[ToolSource | tuple[type[BaseTool], Json]] = (),
        builtin_tools: Collection[str] | None = None,
        hints: Iterable[HintSource] = (),
        permission_mode: str = "auto",
        approver: Approver | None = None,
        wait_for_approval: bool = False,
        trust_project: bool = False,
        save: bool = True,
        store: Store | None = None,
    ) -> None:
        state = SystemState(working_directory, env=env, hints=hints)
        state.permission_mode, state.budget.max_cost = as_mode(permission_mode), max_cost
        variables = load_variables(Path(state.root), files=load_settings, trusted=trust_project)
        for name, value in variables.keys:
            state.secrets.add_key(name, value)
        registry = ToolRegistry(builtin_tools, user_tools=load_settings)
        for tool in tools:
            registry.register(*tool) if isinstance(tool, tuple) else registry.register(tool)
        self._session = Session(
            Models(variables, state.secrets, provider, model, api_key, base_url),
            registry,
            state,
            Journal((store or FileStore()) if save else None),
            Approvals(approver, wait_for_approval),
            system_prompt,
            notices=variables.notices,
        )
        self._max_iterations = variables.number("MAX_ITERATIONS") or DEFAULT_MAX_ITERATIONS
        self._driver: Driver | None = None
        self._turn = threading.Lock()
        self._closed = False
        self._own_loop = LoopThread("hintloop-embedder")
        weakref.finalize(self, self._own_loop.stop)

    @property
    def tool_registry(self) -> ToolRegistry:
        return self._session.registry

    @property
    def system_state(self) -> SystemState:
        return self._session.state

    @property
    def model(self) -> str:
        return self._session.models.main.name

    @property
    def provider(self) -> str:
        return self._session.models.main.provider_name

    @property
    def usage(self) -> Usage:
        """The whole conversation's, sub-agents and summaries included."""
        return self._session.conversation.usage

    def run(
        self,
        prompt: str | None = None,
        max_iterations: int | None = None,
        *,
        attachments: Sequence[str | os.PathLike[str]] = (),
    ) -> Run:
        """The events of the work on `prompt`. With no prompt, carries on where it stopped."""
        if prompt is not None:
            _check_text(prompt, "prompt")
        limit = self._max_iterations if max_iterations is None else max_iterations
        if not isinstance(limit, int) or limit < 1:
            raise ConfigError(f"max_iterations must be a whole number above zero, not {limit!r}.")

        def start(reader: asyncio.AbstractEventLoop | None) -> Driver:
            with self._turn:
                self._check_free()
                caller = Caller(self._own_loop, reader)
                last, driver = (
                    self._driver,
                    Driver(self._session, caller, prompt, limit, attachments),
                )
                self._driver = driver
                driver.start(after=last)
                return driver

        return Run(start)

    def cancel(self) -> None:
        """Stops the open run, if there is one. Safe from any thread."""
        if driver := self._driver:
            driver.stop(keep_approval=False)

    def steer(self, text: str) -> None:
        """Adds to the request, for the model's next turn. Safe from any thread."""
        _check_text(text, "steering text")
        self._session.steering.append(text)

    def respond(
        self, id: str, allow: bool, reason: str | None = None, *, always: bool = False
    ) -> bool:
        """Answers an `approval_request`, from any thread. False if it no longer waits."""
        return self._session.approvals.respond(id, Answer(allow is True, reason, always))

    @property
    def pending_approvals(self) -> list[ApprovalRequest]:
        self._await_clean_up()
        return self._session.approvals.pending

    def set_permission_mode(self, mode: str) -> None:
        """Holds from the next call on, also in an open run."""
        self._session.state.permission_mode = as_mode(mode)

    @property
    def conversation_id(self) -> str:
        return self._session.conversation.id

    @property
    def messages(self) -> list[Json]:
        """A JSON-safe copy of the conversation, which `messages=` takes back."""
        self._await_clean_up()
        return portable.export(self._session.conversation)

    def _check_free(self) -> None:
        if self._closed:
            raise ConfigError("This agent is closed. Make a new one, with resume= to go on.")
        if self._driver and self._driver.open:
            raise AgentBusy(
                "A run is still open. Read it to its end, close it, or call agent.cancel() first."
            )

    def _await_clean_up(self) -> None:
        if (driver := self._driver) and driver.active and not driver.open:
            driver.finished.result()

    def close(self) -> None:
        """Cancels any run, ends every process that the agent started and releases its log."""
        with self._turn:
            closed, self._closed = self._closed, True
        if closed:
            return
        if self._driver:
            self._driver.stop(keep_approval=True)
            self._await_clean_up()
            shared.submit(self._session.models.aclose()).result()
        self._own_loop.stop()
        self._session.state.close()
        self._session.journal.close()

    async def aclose(self) -> None:
        await in_thread(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()


def _check_text(text: object, what: str) -> None:
    if not isinstance(text, str) or not text.strip():
        raise ConfigError(f"The {what} must be text, and not blank.")
