"""`--provider local`: a GGUF model, served by llama.cpp on loopback while the agent lives."""

import asyncio
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import weakref
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from hintloop.config.choice import Choice
from hintloop.config.services import environment_without_keys
from hintloop.errors import ConfigError
from hintloop.events import Notice
from hintloop.extras import require
from hintloop.messages import Json
from hintloop.providers.options import Options
from hintloop.providers.protocol import Piece, Reply, Request
from hintloop.providers.source import Source
from hintloop.providers.wires import open_wire
from hintloop.runtime import Caller, in_thread
from hintloop.text import printable

DEFAULT_CONTEXT = 32_768
LOAD_SECONDS = 600

_HUB_FILE = re.compile(r"(\w[\w.-]*/\w[\w.-]*)/(.+\.gguf)")
_INSTALL = (
    "The local provider needs llama.cpp's llama-server on PATH. Install it with "
    "`brew install llama.cpp`, `winget install llama.cpp` or "
    "`conda install -c conda-forge llama.cpp`, or use --provider ollama."
)


class LocalSource(Source):
    """Making one only checks what it needs. The first request fetches and starts the model."""

    def __init__(self, choice: Choice, options: Options, context_window: int | None) -> None:
        if not (program := shutil.which("llama-server")):
            raise ConfigError(_INSTALL)
        self._program, self._model = program, _located(choice.model)
        self._choice, self._options = choice, options
        self.context_window = context_window or DEFAULT_CONTEXT  # the server may lower it
        # Without a key, any user of this machine and any page in a browser could call it.
        self._key = secrets.token_urlsafe(24)
        self._server: _Guarded | None = None
        self._wire: Source | None = None
        self._url = ""
        self._starting = asyncio.Lock()

    async def stream(
        self, request: Request, caller: Caller
    ) -> AsyncGenerator[Piece | Notice, None]:
        async with self._starting:
            if not (self._wire and self._server and self._server.running):
                await self.aclose()
                if isinstance(self._model, _HubFile):
                    found = await self._model.ask("look")
                    if "path" not in found:
                        yield Notice(self._model.announcement(found))
                        found = await self._model.ask("fetch")
                    self._model = Path(found["path"])
                yield Notice(f"Loading {self._model.name} with llama.cpp.")
                await self._serve(self._model)
                served = replace(self._choice, base_url=f"{self._url}/v1", api_key=self._key)
                self._wire = open_wire(served, self._options)
        async with aclosing(self._wire.stream(request, caller)) as pieces:
            async for piece in pieces:
                if isinstance(piece, Reply) and piece.usage:
                    piece = replace(piece, usage=replace(piece.usage, cost=0.0))
                yield piece

    async def aclose(self) -> None:
        server, wire, self._server, self._wire = self._server, self._wire, None, None
        if server:
            await in_thread(server.stop)
        if wire:
            await wire.aclose()

    async def _serve(self, model: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        # One slot, so that a conversation has the whole context and keeps its cache.
        options = f"--host 127.0.0.1 --port {port} --ctx-size {self.context_window} --parallel 1"
        command = [self._program, "--model", str(model), *options.split(), "--jinja"]
        self._url = f"http://127.0.0.1:{port}"
        with tempfile.TemporaryFile() as log:
            self._server = server = await in_thread(
                _Guarded, command, {"LLAMA_API_KEY": self._key}, log, log
            )
            try:
                self.context_window = await self._loaded(server, log)
            except BaseException:
                await self.aclose()
                raise

    async def _loaded(self, server: "_Guarded", log: IO[bytes]) -> int:
        """Waits for the model, and gives the context that the server really has."""
        deadline = asyncio.get_running_loop().time() + LOAD_SECONDS
        while server.running:
            if context := await in_thread(self._ask_context):
                return context
            if asyncio.get_running_loop().time() > deadline:
                raise ConfigError(f"llama-server did not load the model in {LOAD_SECONDS} s.")
            await asyncio.sleep(0.05)
        log.seek(0)
        last = printable("\n".join(log.read().decode(errors="replace").splitlines()[-8:]))
        raise ConfigError(
            "llama-server stopped while loading the model. It may need more memory, a smaller "
            f"--context-window or a newer llama.cpp. It said:\n{last}"
        )

    def _ask_context(self) -> int | None:
        import httpx2

        key = {"authorization": f"Bearer {self._key}"}
        try:
            # No TLS is spoken, and verify=False saves loading the certificates each time.
            props = httpx2.get(f"{self._url}/props", headers=key, trust_env=False, verify=False)
            return int(props.json()["default_generation_settings"]["n_ctx"])
        except (httpx2.HTTPError, ValueError, LookupError):
            return None  # it refuses connections at first, and then answers 503


@dataclass(frozen=True)
class _HubFile:
    repository: str
    name: str

    async def ask(self, step: str) -> Json:
        command = [sys.executable, "-P", _script("local_hub"), step, self.repository, self.name]
        with tempfile.TemporaryFile() as output:
            process = await in_thread(_Guarded, command, {}, output, None)
            try:
                await in_thread(process.wait)
            finally:
                await in_thread(process.stop)
            output.seek(0)
            answer: Json = json.loads(output.read() or '{"error": "the download was stopped."}')
        if error := answer.get("error"):
            raise ConfigError(f"Cannot fetch {self.repository}/{self.name}: {printable(error)}")
        return answer

    def announcement(self, found: Json) -> str:
        """Raises instead if the disk has no room."""
        size, folder = _size(found["size"]), found["folder"]
        if found["size"] > found["free"]:
            raise ConfigError(
                f"{self.name} needs {size}, but {folder} has {_size(found['free'])} free. "
                "Make room, or set HF_HOME to a folder on another disk."
            )
        return f"Downloading {self.name} ({size}) from {self.repository} to {folder}."


def _located(model: str) -> Path | _HubFile:
    path = Path(os.path.expanduser(model)).absolute()
    if os.path.isfile(path):
        try:
            with path.open("rb") as file:
                is_gguf = file.read(4) == b"GGUF"
        except OSError as error:
            raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
        if not is_gguf:
            raise ConfigError(f"{path} is not a GGUF model. It may be a failed download.")
        return path
    if not (match := _HUB_FILE.fullmatch(model)):
        raise ConfigError(
            f"There is no file {model!r}. The local provider takes the path of a GGUF model, "
            "or OWNER/REPOSITORY/FILE.gguf on the Hugging Face hub."
        )
    if not find_spec("huggingface_hub"):
        require("huggingface_hub", "local", "Fetching a model")
    return _HubFile(match[1], match[2])


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def _script(name: str) -> str:
    return str(Path(__file__).with_name(f"{name}.py"))


class _Guarded:
    """A process that ends when it is stopped or dropped, or when this one dies."""

    def __init__(self, command: list[str], env: dict[str, str], stdout: Any, stderr: Any) -> None:
        inherited = environment_without_keys()
        self._guard = subprocess.Popen(
            [sys.executable, "-I", "-S", _script("local_guard"), *command],
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
            env=inherited | env,
            bufsize=0,
            # Ctrl-C cancels a run. It must not reach the server, which the next run needs.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self.stop = weakref.finalize(self, _stop, self._guard, os.getpid())

    @property
    def running(self) -> bool:
        return self._guard.poll() is None

    def wait(self) -> None:
        self._guard.wait()


def _stop(guard: "subprocess.Popen[bytes]", owner: int) -> None:
    if os.getpid() == owner:
        guard.communicate(b"\n")  # closing is not enough while a forked child holds the pipe
