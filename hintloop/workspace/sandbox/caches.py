"""Private caches for package managers, whose usual ones are read-only in the sandbox.

Sharing those would let a confined command poison what other projects install.
"""

import os
import re
from collections.abc import Mapping

from hintloop.config.paths import home
from hintloop.config.projects import project_key
from hintloop.workspace.sandbox.repository import read_small

_FOLDERS = {
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "UV_TOOL_DIR": "uv-tools",
    "POETRY_CACHE_DIR": "poetry",
    "PDM_CACHE_DIR": "pdm",
    "npm_config_cache": "npm",
    "YARN_CACHE_FOLDER": "yarn",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "COMPOSER_CACHE_DIR": "composer",
    "GOCACHE": "go-build",
    "CCACHE_DIR": "ccache",
}
# With no network npm would retry for over a minute. pip names the cause only when it retries.
_FAIL_FAST = {"npm_config_fetch_retries": "0", "PIP_RETRIES": "1", "UV_HTTP_RETRIES": "0"}
_NPM_CREDENTIAL = re.compile(r"_auth|_password|\bkey\b|://[^/\s]*@", re.IGNORECASE)


def cache_folder(root: str, fallback: str) -> str:
    """One for each project, so that a second conversation downloads nothing again."""
    folder = home() / "caches" / project_key(root)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return fallback
    return os.path.realpath(folder)


def environment(base: Mapping[str, str], cache: str, scratch: str, network: bool) -> dict[str, str]:
    ours = {name: os.path.join(cache, folder) for name, folder in _FOLDERS.items()}
    # A link cannot cross from one mount to another.
    ours |= {"TMPDIR": scratch, "UV_LINK_MODE": "copy", "HINTLOOP_SANDBOX": "1"}
    ours |= {} if network else _FAIL_FAST
    if "npm_config_userconfig" not in map(str.lower, base) and (copy := _npm_settings(scratch)):
        ours["npm_config_userconfig"] = copy
    replaced = {name.lower() for name in ours}
    return {name: value for name, value in base.items() if name.lower() not in replaced} | ours


def _npm_settings(scratch: str) -> str | None:
    """The hidden ~/.npmrc also names the registry, so npm gets a copy without credentials."""
    if not (lines := read_small(os.path.expanduser("~/.npmrc")).splitlines(keepends=True)):
        return None
    path = os.path.join(scratch, "npmrc")
    try:
        with open(path, "xb") as file:  # never through a link that a command has left
            file.writelines(os.fsencode(line) for line in lines if not _NPM_CREDENTIAL.search(line))
    except FileExistsError:
        pass
    return path
