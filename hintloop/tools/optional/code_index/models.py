"""Where vectors come from: an ONNX model on this machine, or an Ollama server."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from hintloop.config.services import SERVICES, environment_without_keys
from hintloop.errors import ConfigError
from hintloop.extras import require
from hintloop.runtime import CancelToken
from hintloop.text import one_line

DEFAULT = "Xenova/all-MiniLM-L6-v2"
_OLLAMA_SECONDS = 120  # its first answer waits for the model to load
_QUIET = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

# Takes texts, and how many tokens of each are worth reading. Gives a list of numbers for each.
Embed = Callable[[list[str], int], Any]


class ModelFailure(Exception):
    """The model gave no vectors. The search goes on by keywords."""


@dataclass(frozen=True)
class Onnx:
    name: str  # on the hub, or an absolute folder

    def check_installed(self) -> None:
        for module in ("numpy", "onnxruntime", "tokenizers", "huggingface_hub"):
            if not find_spec(module):  # only the child imports them
                require(module, "search", "CodeSearch")

    def identity(self) -> str:
        """Changes when a folder's weights are replaced, since old vectors then mean nothing."""
        if not os.path.isabs(self.name):
            return self.name
        files = sorted([*Path(self.name).glob("*.onnx"), *Path(self.name).glob("onnx/*.onnx")])
        return json.dumps(
            [self.name, *(file.stat().st_mtime_ns for file in files if file.exists())]
        )

    @contextmanager
    def open(self, cache: Path, token: CancelToken, show: Callable[[str], None]) -> Iterator[Embed]:
        script = Path(__file__).with_name("onnx_script.py")
        process = subprocess.Popen(
            [sys.executable, "-P", str(script), self.name, str(cache)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment_without_keys() | _QUIET,
        )

        def embed(texts: list[str], tokens: int) -> Any:
            assert process.stdin and process.stdout
            with suppress(OSError):  # it has ended, and its last line says why
                process.stdin.write(json.dumps({"input": texts, "tokens": tokens}).encode() + b"\n")
                process.stdin.flush()
            for line in process.stdout:
                match json.loads(line) if line.endswith(b"\n") else None:
                    case {"progress": text}:
                        show(text)
                    case {"embeddings": vectors}:
                        return vectors
                    case {"error": text}:
                        raise ModelFailure(one_line(text, 300))
            raise ModelFailure(f"its process ended with code {process.wait()}")

        token.callbacks.add(process.kill)
        try:
            if token.cancelled:
                process.kill()
            yield embed
        finally:
            token.callbacks.discard(process.kill)
            process.kill()
            process.communicate()


@dataclass(frozen=True)
class Ollama:
    name: str
    url: str

    def check_installed(self) -> None:
        require("numpy", "search", "CodeSearch")

    def identity(self) -> str:
        return f"ollama:{self.name}"

    @contextmanager
    def open(self, cache: Path, token: CancelToken, show: Callable[[str], None]) -> Iterator[Embed]:
        import httpx2

        def embed(texts: list[str], tokens: int) -> Any:
            body = {"model": self.name, "input": texts, "truncate": True}
            try:
                reply = client.post(f"{self.url}/api/embed", json=body)
            except httpx2.HTTPError as error:
                problem = f"Ollama did not answer at {self.url} ({type(error).__name__})"
                raise ModelFailure(problem) from None
            with suppress(ValueError, LookupError, TypeError):
                return reply.json()["embeddings"]
            said = one_line(reply.text, 300)
            raise ModelFailure(f"Ollama answered HTTP {reply.status_code}: {said}")

        # No proxy from the environment: the code goes to the server that was named, and no other.
        with httpx2.Client(timeout=_OLLAMA_SECONDS, trust_env=False) as client:
            yield embed


Model = Onnx | Ollama


def choose(model: str | os.PathLike[str], base_url: str | None) -> Model:
    name = os.fspath(model)
    if name.startswith("ollama:") and (tag := name.removeprefix("ollama:")):
        return Ollama(tag, _ollama_url(base_url))
    if base_url:
        raise ConfigError("base_url is for a model named ollama:NAME.")
    # A bare OWNER/NAME is never a folder, or a cloned project could supply the model.
    if isinstance(model, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        return Onnx(name)
    if name and (folder := Path(name).expanduser()).is_dir():
        return Onnx(str(folder.resolve()))
    raise ConfigError(
        f"The search model {name!r} is not a folder, a hub name such as {DEFAULT}, or ollama:NAME."
    )


def _ollama_url(given: str | None) -> str:
    service = SERVICES["ollama"]
    url = given or os.environ.get(service.url_variable, "").strip() or service.base_url or ""
    with suppress(ValueError):
        if (
            (parts := urlsplit(url)).scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
        ):
            return url.rstrip("/").removesuffix("/v1")
    raise ConfigError(f"Ollama's address must look like {service.base_url}, not {url!r}.")
