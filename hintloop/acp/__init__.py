"""hintloop as an editor's agent, over the Agent Client Protocol. Start reading at `server.py`."""

from hintloop.extras import require

require("acp", "acp", "An editor's agent")

from hintloop.acp.server import EditorAgent  # noqa: E402

__all__ = ["EditorAgent"]
