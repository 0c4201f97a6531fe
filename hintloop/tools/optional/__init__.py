"""Tools beyond the built-in 16. Pass one in `tools=` to turn it on."""

from hintloop.tools.optional.ask_user import AskUser

__all__ = ["AskUser"]
