"""Finds a GGUF model, on disk or on the Hugging Face hub."""

import json
import os
import re
import sys
import tempfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from hintloop.config.services import environment_without_keys
from hintloop.errors import ConfigError
from hintloop.events import Emit, Notice
from hintloop.extras import require
from hintloop.messages import Json
from hintloop.providers.local import hub_script
from hintloop.providers.local.process import Guarded
from hintloop.runtime import in_thread
from hintloop.text import printable

_HUB_FILE = re.compile(r"(\w[\w.-]*/\w[\w.-]*)/(.+\.gguf)")


@dataclass(frozen=True)
class HubFile:
    repository: str
    name: str

    async def fetch(self, emit: Emit) -> Path:
        """Downloads only what is not here yet, after stating its size."""
        found = await self._ask("look")
        if "path" not in found:
            await emit(Notice(self._announcement(found)))
            found = await self._ask("fetch")
        return Path(found["path"])

    async def _ask(self, step: str) -> Json:
        command = [sys.executable, "-P", hub_script.__file__, step, self.repository, self.name]
        with tempfile.TemporaryFile() as output:
            process = await in_thread(Guarded, command, environment_without_keys(), output, None)
            try:
                await in_thread(process.wait)
            finally:
                await in_thread(process.stop)
            output.seek(0)
            answer: Json = json.loads(output.read() or '{"error": "the download was stopped."}')
        if error := answer.get("error"):
            raise ConfigError(f"Cannot fetch {self.repository}/{self.name}: {printable(error)}")
        return answer

    def _announcement(self, found: Json) -> str:
        """Raises instead if the disk has no room."""
        size, folder = _size(found["size"]), found["folder"]
        if found["size"] > found["free"]:
            raise ConfigError(
                f"{self.name} needs {size}, but {folder} has {_size(found['free'])} free. "
                "Make room, or set HF_HOME to a folder on another disk."
            )
        return f"Downloading {self.name} ({size}) from {self.repository} to {folder}."


def locate(model: str) -> Path | HubFile:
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
    return HubFile(match[1], match[2])


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
