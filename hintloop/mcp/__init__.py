"""The MCP client. Start reading at `servers.py`. The SDK loads only when a server starts."""
