"""hintloop as an editor's agent, over the Agent Client Protocol. Start reading at `server.py`."""
