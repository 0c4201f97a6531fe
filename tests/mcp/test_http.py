"""Streamable HTTP and sign-in, against the SDK's own server on loopback."""

import re
import secrets
import socket
import threading
import time
from contextlib import contextmanager

import httpx2
import pytest
import uvicorn
from mcp.server import MCPServer
from mcp.server.auth import provider as oauth
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.shared.auth import OAuthToken
from support import eventually, of_type, results

from hintloop.mcp import sign_in
from hintloop.testing import Call

ADD = Call("mcp__s__add", {"a": 1, "b": 2})
THREE = {"content": "3", "structured": {"result": 3}}

pytestmark = pytest.mark.slow


class Accounts:
    """An authorisation server whose user agrees, or refuses, at once."""

    def __init__(self, agrees=True):
        self.agrees = agrees
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code, known = secrets.token_hex(), params.model_dump() | {"scopes": []}
        self.codes[code] = oauth.AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 600, **known
        )
        answer = {"code": code} if self.agrees else {"error": "access_denied"}
        return oauth.construct_redirect_uri(str(params.redirect_uri), state=params.state, **answer)

    async def load_authorization_code(self, client, code):
        return self.codes.get(code)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def load_refresh_token(self, client, token):
        return self.refresh.get(token)

    async def exchange_authorization_code(self, client, *_):
        token, whose = secrets.token_hex(), {"client_id": client.client_id, "scopes": []}
        self.access[token] = oauth.AccessToken(token=token, **whose)
        self.refresh[token[::-1]] = oauth.RefreshToken(token=token[::-1], **whose)
        return OAuthToken(access_token=token, refresh_token=token[::-1])

    exchange_refresh_token = exchange_authorization_code


@contextmanager
def serving(accounts=None, port=0):
    with socket.create_server(("127.0.0.1", port)) as listener:
        base = f"http://127.0.0.1:{listener.getsockname()[1]}"
        auth = accounts and AuthSettings(
            issuer_url=base,
            resource_server_url=f"{base}/mcp",
            validate_token_resource=False,
            client_registration_options=ClientRegistrationOptions(enabled=True),
        )
        mcp = MCPServer("sums", auth=auth, auth_server_provider=accounts, log_level="CRITICAL")

        @mcp.tool()
        def add(a: int, b: int) -> int:
            return a + b

        app = mcp.streamable_http_app()
        http = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        (thread := threading.Thread(target=http.run, args=([listener],))).start()
        eventually(lambda: http.started, 60)
        try:
            yield f"{base}/mcp"
        finally:
            http.should_exit = True
            thread.join()


@pytest.fixture(autouse=True)
def opened(monkeypatch):
    monkeypatch.setattr(sign_in, "_open_browser", (urls := []).append)
    return urls


def run_and_sign_in(agent):
    events = []
    for event in agent.run("Go"):
        events.append(event)
        if event.type == "notice" and (url := re.search(r"open (http\S+)", event.message)):
            back = httpx2.get(url[1]).headers["location"]
            assert httpx2.get(back.replace("state=", "state=x")).status_code == 404
            assert httpx2.get(back).status_code == 200
    return events


def test_a_server_that_goes_down_and_comes_back(make_agent, server):
    server.add(*[ADD, "Done."] * 3)
    with serving() as url:
        agent = make_agent(mcp_servers={"s": {"url": url}})
        assert results(agent.run("Up")) == [THREE]
    events = list(agent.run("Down"))
    assert "error" in results(events)[0] and events[-1].type == "done"
    assert "'s' stopped" in of_type(events, "notice")[0].message
    with serving(port=httpx2.URL(url).port):
        assert results(agent.run("Up again")) == [THREE]


def test_sign_in_is_kept_and_refreshed(make_agent, server, home, opened):
    server.add(*[ADD, "Done."] * 3)
    with serving(accounts := Accounts()) as url:
        for turn in range(3):
            if turn == 2:
                accounts.access.clear()
            with make_agent(mcp_servers={"s": {"url": url}}) as agent:
                assert results(run_and_sign_in(agent)) == [THREE]
    assert len(opened) == len(accounts.codes) == 1 and len(accounts.refresh) == 2
    assert {file.stat().st_mode & 0o777 for file in home.glob("mcp-tokens/*/*")} == {0o600}


@pytest.mark.parametrize("how", ["refused", "ignored", "off", "wrong header"])
def test_without_a_sign_in_the_run_goes_on(make_agent, server, monkeypatch, how):
    server.add("Done.")
    config = {"off": {"oauth": False}, "wrong header": {"headers": {"Authorization": "Bearer x"}}}
    if how == "ignored":
        monkeypatch.setattr(sign_in, "SIGN_IN_SECONDS", 0.01)
    with serving(Accounts(agrees=False)) as url:
        agent = make_agent(mcp_servers={"s": {"url": url, **config.get(how, {})}})
        events = run_and_sign_in(agent) if how == "refused" else list(agent.run("Go"))
    said = {"refused": "access_denied", "ignored": "Nobody signed in"}.get(how, "HTTP 401")
    assert said in of_type(events, "notice")[-1].message and events[-1].type == "done"


def test_a_header_signs_in(make_agent, server):
    (accounts := Accounts()).access["t"] = oauth.AccessToken(token="t", client_id="c", scopes=[])
    server.add(ADD, "Done.")
    with serving(accounts) as url:
        config = {"url": url, "headers": {"Authorization": "Bearer t"}}
        assert results(make_agent(mcp_servers={"s": config}).run("Go")) == [THREE]
