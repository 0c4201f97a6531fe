import json
import sys
from pathlib import Path

import pytest
from support import running


class Plain:
    """One configured copy of plain_server.py."""

    def __init__(self, path):
        self.path = path
        script = str(Path(__file__).with_name("plain_server.py"))
        self.config = {"command": sys.executable, "args": ["-S", script, str(path)]}

    def plan(self, *tools, **behaviour):
        named = ({"name": tool} if isinstance(tool, str) else tool for tool in tools)
        listed = [{"inputSchema": {"type": "object"}, **tool} for tool in named]
        self.path.write_text(json.dumps({"tools": listed, **behaviour}))
        return self

    @property
    def processes(self):
        return running(str(self.path))

    def received(self, method):
        log = self.path.with_suffix(".log")
        messages = map(json.loads, log.read_text().splitlines() if log.exists() else [])
        return [message.get("params") for message in messages if message.get("method") == method]


@pytest.fixture
def plain(tmp_path_factory):
    """`plain("echo", broken=True)` gives a server with those tools and that behaviour."""
    return lambda *tools, **how: Plain(tmp_path_factory.mktemp("mcp") / "plan.json").plan(
        *tools, **how
    )
