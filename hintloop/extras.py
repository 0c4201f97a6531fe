"""Imports what an optional extra provides."""

from importlib import import_module
from typing import Any

from hintloop.errors import ConfigError


def require(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError:
        command = f"pip install 'hintloop[{extra}]'"
        raise ConfigError(
            f"{purpose} needs the {extra} extra. Install it with: {command}"
        ) from None
