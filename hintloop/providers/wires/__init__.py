"""The three request formats, or wires, that hintloop speaks through the official SDKs."""

from hintloop.config.choice import Choice
from hintloop.providers.options import Options
from hintloop.providers.wires.anthropic import AnthropicWire
from hintloop.providers.wires.base import Wire
from hintloop.providers.wires.chat import ChatWire
from hintloop.providers.wires.responses import ResponsesWire

_WIRES: dict[str, type[Wire]] = {
    "anthropic": AnthropicWire,
    "chat": ChatWire,
    "responses": ResponsesWire,
}


def open_wire(choice: Choice, options: Options) -> Wire:
    return _WIRES[choice.wire](choice, options)
