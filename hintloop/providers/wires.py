"""Picks the wire for a choice."""

from hintloop.config.choice import Choice
from hintloop.providers.anthropic_wire import AnthropicWire
from hintloop.providers.chat_wire import ChatWire
from hintloop.providers.options import Options
from hintloop.providers.wire import Wire


def open_wire(choice: Choice, options: Options) -> Wire:
    return (AnthropicWire if choice.wire == "anthropic" else ChatWire)(choice, options)
