"""Gives a server's tools names and schemas that every provider takes."""

import re
from collections.abc import Iterable
from hashlib import sha256
from typing import Any

from hintloop.messages import Json
from hintloop.tools.validation import schema_fault

MAX_NAME, MAX_SERVER_NAME = 64, 32
_BY_NAME = ("properties", "$defs", "definitions")
_DATA = ("const", "enum", "default", "examples")


def prefixes(servers: Iterable[str]) -> dict[str, str]:
    """`mcp__NAME__` for each. NAME has no double underscore, so a rule names only one server."""
    plain = {name: re.sub(r"[^a-zA-Z0-9-]+", "_", name).strip("_") for name in servers}
    return {name: f"mcp__{short}__" for name, short in _unique(plain, MAX_SERVER_NAME).items()}


def tool_names(prefix: str, tools: Iterable[str]) -> dict[str, str]:
    """Our name for each of a server's."""
    plain = {name: re.sub(r"[^a-zA-Z0-9_-]", "_", name) for name in tools}
    return {name: prefix + short for name, short in _unique(plain, MAX_NAME - len(prefix)).items()}


def _unique(plain: dict[str, str], limit: int) -> dict[str, str]:
    """A name that was valid as it stood keeps its place, whatever the order."""
    names: dict[str, str] = {}
    taken = {""}
    for name in sorted(plain, key=lambda name: (plain[name] != name, name)):
        short, salt = plain[name], ascii(name)
        while short in taken or len(short) > limit:
            salt = sha256(salt.encode()).hexdigest()
            short = f"{plain[name][: limit - 7]}-{salt[:6]}"
        names[name] = short
        taken.add(short)
    return names


def usable(schema: Json) -> Json:
    """The schema, less any part that is not valid. The server still checks its own input."""
    schema = {**_with_items(schema), "type": "object"}
    if not schema_fault(schema):
        return schema
    fields = schema.get("properties")
    fields = fields if isinstance(fields, dict) else {}
    loose = {"type": "object", "properties": {name: _loosened(f) for name, f in fields.items()}}
    required = loose | {"required": schema.get("required", [])}
    return loose if schema_fault(required) else required


def _loosened(field: Any) -> Json:
    if not isinstance(field, dict):
        return {}
    # What a reference points to is not kept.
    parts = ({key: value} for key, value in field.items() if "$ref" not in f"{key}{value}")
    return dict(
        _with_items({k: v for part in parts if not schema_fault(part) for k, v in part.items()})
    )


def _with_items(value: Any) -> Any:
    """OpenAI refuses an array that does not say what it holds."""
    if isinstance(value, list):
        return [_with_items(item) for item in value]
    if not isinstance(value, dict):
        return value
    walked = dict(value)
    for key, item in value.items():
        if key in _BY_NAME and isinstance(item, dict):  # a field may be named `default`
            walked[key] = {name: _with_items(field) for name, field in item.items()}
        elif key not in _DATA:
            walked[key] = _with_items(item)
    kinds = value["type"] if isinstance(value.get("type"), list) else [value.get("type")]
    return walked | {"items": walked.get("items", {})} if "array" in kinds else walked
