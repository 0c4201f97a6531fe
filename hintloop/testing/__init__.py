"""Test an app that embeds hintloop, with no key and no network."""

from hintloop.testing.script import Call, Fail, Reply, Stall
from hintloop.testing.server import ScriptedServer

__all__ = ["Call", "Fail", "Reply", "ScriptedServer", "Stall"]
