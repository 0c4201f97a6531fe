"""Translation between neutral messages and each model API."""

from hintloop.providers.protocol import Provider, Reply, Request

__all__ = ["Provider", "Reply", "Request"]
