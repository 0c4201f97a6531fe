"""Runs the app by itself, with uvicorn."""

import socket

import uvicorn

from hintloop.web.app import WebApp


class Server(uvicorn.Server):
    def __init__(self, app: WebApp) -> None:
        config = uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=5)
        super().__init__(config)
        self._app = app

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._app.aclose()  # first, since uvicorn waits for the streams that this ends
        await super().shutdown(sockets)
