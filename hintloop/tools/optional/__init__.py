"""Tools beyond the built-in 16. Pass one in `tools=` to turn it on."""

from hintloop.tools.optional.ask_user import AskUser
from hintloop.tools.optional.code_search import CodeSearch

__all__ = ["AskUser", "CodeSearch"]
