"""Picks the wire for a choice."""

from hintloop.config.choice import Choice
from hintloop.providers.anthropic_wire import AnthropicWire
from hintloop.providers.chat_wire import ChatWire
from hintloop.providers.options import Options
from hintloop.providers.responses_wire import ResponsesWire
from hintloop.providers.wire import Wire

_WIRES: dict[str, type[Wire]] = {
    "anthropic": AnthropicWire,
    "chat": ChatWire,
    "responses": ResponsesWire,
}


def open_wire(choice: Choice, options: Options) -> Wire:
    return _WIRES[choice.wire](choice, options)
