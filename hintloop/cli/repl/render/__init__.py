"""Turns events, Markdown and diffs into lines of text. Start reading at `lines.py`."""
