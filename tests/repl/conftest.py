import os
import shutil
from contextlib import ExitStack

import pytest
from terminal import Tmux

from hintloop.cli.repl.render.lines import View
from hintloop.cli.repl.terminal import Terminal
from hintloop.cli.repl.terminal.plain import PlainTerminal


class Paper(PlainTerminal):
    """Keeps what is written."""

    size = os.terminal_size((60, 24))

    def __init__(self):
        Terminal.__init__(self)
        self.text = ""

    def write(self, ansi):
        self.text += ansi


@pytest.fixture
def view():
    return View(Paper())


@pytest.fixture(scope="session")
def tmux():
    if not shutil.which("tmux"):
        pytest.skip("needs tmux")
    return Tmux


@pytest.fixture
def launch(tmux, project, server):
    """Starts the program in a terminal of its own."""
    with ExitStack() as stack:

        def launch(*flags, env=None, ready="sandbox", **size):
            env = {"ANTHROPIC_API_KEY": server.api_key} | (env or {})
            terminal = stack.enter_context(tmux(project, env=env, **size))
            terminal.start("--base-url", server.url, "--model", "claude-sonnet-5", *flags)
            terminal.see(ready)
            return terminal

        yield launch
