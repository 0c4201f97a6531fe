"""Turns streamed argument text into a call, or into the reason that it cannot run."""

import json
import secrets

from hintloop.messages import CallBlock
from hintloop.text import one_line


def new_call_id() -> str:
    return f"call_{secrets.token_hex(8)}"


def call_block(call_id: str, name: str, arguments: str) -> CallBlock:
    block: CallBlock = {"type": "tool_call", "id": call_id, "name": name, "input": {}}
    try:
        parsed = json.loads(arguments.strip() or "{}", strict=False)
    except (ValueError, RecursionError) as error:
        problem = f"are not valid JSON ({error})"
    else:
        if isinstance(parsed, dict):
            block["input"] = parsed
            return block
        problem = "must be a JSON object"
    block["fault"] = f"The arguments {problem}: {one_line(arguments, 200)}\nSend the call again."
    return block
