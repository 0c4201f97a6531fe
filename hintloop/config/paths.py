"""Where hintloop keeps the user's things."""

import os
from pathlib import Path


def home() -> Path:
    """The one folder for settings, tools and conversations. `HINTLOOP_HOME` moves it."""
    if folder := os.environ.get("HINTLOOP_HOME", "").strip():
        return Path(folder).expanduser().absolute()
    from platformdirs import user_data_path

    return user_data_path("hintloop", appauthor=False)
