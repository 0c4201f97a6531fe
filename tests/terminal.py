"""Drives the real program in a real terminal: a tmux server of its own, on a private socket."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HINTLOOP = [sys.executable, "-m", "hintloop"]


class Tmux:
    def __init__(self, folder, *, columns=100, rows=40, env=None):
        self._sockets = tempfile.TemporaryDirectory()  # a socket's path must be short
        self._env = os.environ | {"LC_ALL": "C.UTF-8", "PS1": "$ ", "SHELL": "/bin/sh"}
        for name in ("TMUX", "NO_COLOR", "ENV"):
            self._env.pop(name, None)
        self._env |= env or {}
        size = ("-x", str(columns), "-y", str(rows))
        self("-f", os.devnull, "new-session", "-d", *size, "-c", str(folder), "/bin/sh", "-i")
        self("set", "-g", "status", "off")
        self.resize(columns, rows)

    def __call__(self, *arguments, input=None):
        command = ["tmux", "-u", "-S", str(Path(self._sockets.name, "socket")), *arguments]
        return subprocess.check_output(command, env=self._env, encoding="utf-8", input=input)

    def start(self, *flags):
        self.enter(f"clear; {shlex.join([*HINTLOOP, *flags])}; echo exit=$?")

    def press(self, *keys):
        self("send-keys", *keys)

    def type(self, text):
        self("send-keys", "-l", "--", text.replace(";", r"\;") if text.endswith(";") else text)

    def enter(self, text):
        self.type(text)
        self.press("Enter")

    def paste(self, text, *, bracketed=True):
        self("load-buffer", "-", input=text)
        self("paste-buffer", *["-p"] * bracketed)

    def resize(self, columns, rows):
        self("resize-window", "-x", str(columns), "-y", str(rows))

    def ask(self, variable):
        return self("display-message", "-p", f"#{{{variable}}}").strip()

    def text(self, *, colour=False):
        """The scrollback and the screen."""
        return self("capture-pane", "-p", "-S", "-", *["-e"] * colour).rstrip()

    def see(self, wanted, times=1, seconds=40):
        deadline = time.monotonic() + seconds
        while (text := self.text()).count(wanted) < times:
            assert time.monotonic() < deadline, f"{wanted!r} never showed:\n{text}"
            time.sleep(0.05)
        return text

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self("kill-server")
        self._sockets.cleanup()
