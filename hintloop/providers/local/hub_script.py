"""Finds or fetches a model on the Hugging Face hub: `look|fetch REPOSITORY FILE`, printing JSON.

It is a script of its own so that a download can be stopped at any moment.
"""

import json
import re
import shutil
import sys
from importlib import import_module
from pathlib import Path
from typing import Any


def parts(name: str) -> list[str]:
    """Large models come in numbered files, which llama.cpp finds beside the first."""
    if match := re.fullmatch(r"(.*)-\d{5}-of-(\d{5})\.gguf", name):
        return [f"{match[1]}-{n:05}-of-{match[2]}.gguf" for n in range(1, int(match[2]) + 1)]
    return [name]


def look(hub: Any, repository: str, names: list[str]) -> dict[str, object]:
    """The path if all is here, which needs no network. Otherwise the size of what is missing."""
    paths = {name: hub.try_to_load_from_cache(repository, name) for name in names}
    if not (missing := [name for name in names if not isinstance(paths[name], str)]):
        return {"path": paths[names[0]]}
    size = sum(hub.get_hf_file_metadata(hub.hf_hub_url(repository, n)).size or 0 for n in missing)
    folder = Path(hub.constants.HF_HUB_CACHE)
    folder.mkdir(parents=True, exist_ok=True)
    return {"size": size, "folder": str(folder), "free": shutil.disk_usage(folder).free}


def fetch(hub: Any, repository: str, names: list[str]) -> dict[str, object]:
    paths = [hub.hf_hub_download(repository, name) for name in names]  # draws the progress bar
    return {"path": paths[0]}


def main(step: str, repository: str, name: str) -> dict[str, object]:
    try:
        hub = import_module("huggingface_hub")
        return (look if step == "look" else fetch)(hub, repository, parts(name))
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            advice = "Check the name. A gated model also needs HF_TOKEN."
            return {"error": f"the hub answered HTTP {status}. {advice}"}
        return {"error": f"{type(error).__name__}: {error}"}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
