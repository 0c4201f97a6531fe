"""A loopback web server. Use `site` from a test module with `pytest_plugins = ["website"]`.

PYTEST_DONT_REWRITE
"""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Site(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.routes = {}  # a path, and the function that answers it
        self.seen = []  # the handler of each request
        self.hung_up = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def serve(self, path, body=b"", kind="text/html", status=200, **headers):
        """Gives the URL. A header that is None is left out."""
        body = body.encode() if isinstance(body, str) else body

        def answer(handler):
            handler.send_response(status)
            for name, value in (
                {"content_type": kind, "content_length": len(body)} | headers
            ).items():
                if value is not None:
                    handler.send_header(name.replace("_", "-"), str(value))
            handler.end_headers()
            if handler.command != "HEAD":
                handler.wfile.write(body)

        self.routes[path] = answer
        return self.url + path

    def stall(self, path):
        """Answers nothing, and sets `hung_up` when the client leaves."""
        self.routes[path] = lambda handler: (handler.rfile.read(), self.hung_up.set())
        return self.url + path

    @property
    def paths(self):
        return [handler.path for handler in self.seen]

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self)
        route = self.server.routes.get(self.path.partition("?")[0])
        with suppress(ConnectionError):
            route(self) if route else self.send_error(404)

    do_HEAD = do_GET

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.do_GET()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site():
    with Site() as site:
        yield site
