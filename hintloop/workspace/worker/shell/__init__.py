"""Shell commands and background jobs. Start reading at `commands.py`."""
