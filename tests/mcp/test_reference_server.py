"""The protocol's reference server, which is written in TypeScript."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest
from support import of_type, results, sent

from hintloop.testing import Call

PROGRAM = shutil.which("mcp-server-everything")
# It has no setting for its address, and would listen on every interface.
LOOPBACK_ONLY = """
const { prototype } = require("net").Server, listen = prototype.listen;
prototype.listen = function (port, done) { return listen.call(this, port, "127.0.0.1", done); };
"""

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PROGRAM, reason="needs mcp-server-everything; see .ci/parts/interop.sh"),
]


@contextmanager
def over_http(folder, port):
    (folder / "loopback.cjs").write_text(LOOPBACK_ONLY)
    command = ["node", "--require", str(folder / "loopback.cjs"), PROGRAM, "streamableHttp"]
    env = {"PATH": os.environ["PATH"], "PORT": str(port)}
    with subprocess.Popen(
        command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        try:
            assert any(b"listening" in line for line in process.stderr)
            yield {"url": f"http://127.0.0.1:{port}/mcp"}
        finally:
            process.kill()


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(params=["stdio", "http"])
def config(request, tmp_path, port):
    if request.param == "stdio":
        yield {"command": PROGRAM, "args": ["stdio"]}
    else:
        with over_http(tmp_path, port) as config:
            yield config


def test_its_tools_are_called(make_agent, server, config):
    server.add(
        Call("mcp__all__echo", {"message": "héllo"}),
        Call("mcp__all__get-tiny-image"),
        Call("mcp__all__trigger-long-running-operation", {"duration": 0.4, "steps": 2}),
        Call("mcp__all__get-structured-content", {"location": "Chicago"}),
        Call("mcp__all__get-resource-links", {"count": 1}),
        Call("mcp__all__get-resource-reference", {"resourceId": -1}),
        "Done.",
    )
    events = list(make_agent(mcp_servers={"all": config}).run("Go"))
    echo, image, slow, weather, links, refused = results(events)
    assert echo == {"content": "Echo: héllo"} and "completed" in slow["content"]
    assert "[Image 1]" in image["content"] and "image/png" in sent(server)
    assert "temperature" in weather["structured"] and "[Resource " in links["content"]
    assert "resourceId" in refused["error"]
    assert of_type(events, "tool_output_delta")[0].delta.startswith("1 of 2\n")
    assert of_type(events, "notice") == []


def test_a_restarted_server_gets_a_new_session(make_agent, server, tmp_path, port):
    echo = Call("mcp__all__echo", {"message": "hi"})
    server.add(echo, "Done.", echo, echo, "Done.")
    with over_http(tmp_path, port) as config:
        agent = make_agent(mcp_servers={"all": config})
        agent.run("Go").wait()
    with over_http(tmp_path, port):
        assert results(agent.run("Again"))[-1] == {"content": "Echo: hi"}
