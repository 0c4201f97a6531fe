"""Translation between neutral messages and each model API."""

from hintloop.providers.calls import call_block
from hintloop.providers.protocol import Provider, Reply, Request

__all__ = ["Provider", "Reply", "Request", "call_block"]
