"""Loosens a tool's schema to what a provider accepts. Calls are checked against the original."""

from typing import Any

from hintloop.messages import Json

_BRANCHES = ("allOf", "anyOf", "oneOf")
_BY_NAME = ("properties", "$defs", "definitions")
_NOT_PLAIN = ("$schema", "additionalProperties", "const")


def object_schema(schema: Json) -> Json:
    """Anthropic and OpenAI want an object with properties at the root, and no branches there."""
    properties: Json = {}
    for branch in [*(b for key in _BRANCHES for b in schema.get(key, ())), schema]:
        if isinstance(branch, dict):
            properties |= branch.get("properties", {})
    rest = {key: value for key, value in schema.items() if key not in (*_BRANCHES, "enum", "not")}
    return rest | {"type": "object", "properties": properties}


def plain_schema(schema: Any) -> Any:
    """Without the keywords that Gemini refuses."""
    if isinstance(schema, list):
        return [plain_schema(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    plain = {key: value for key, value in schema.items() if key not in _NOT_PLAIN}
    if isinstance(schema.get("const"), str):
        plain["enum"] = [schema["const"]]
    for key in plain.keys() & {*_BRANCHES, "items", "prefixItems"}:
        plain[key] = plain_schema(plain[key])
    for key in plain.keys() & _BY_NAME:
        plain[key] = {name: plain_schema(inner) for name, inner in plain[key].items()}
    return plain
