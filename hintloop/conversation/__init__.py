"""Conversations: the records that make one, and where they are kept."""

from hintloop.conversation.store import FileStore, Log, Store

__all__ = ["FileStore", "Log", "Store"]
