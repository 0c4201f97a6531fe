"""The built-in tools, one `<name>_tool.py` each, and what all tools share."""
