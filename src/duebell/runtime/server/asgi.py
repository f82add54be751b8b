"""Serve the API over HTTP, with uvicorn."""

import asyncio
import socket
from contextlib import closing
from functools import partial
from typing import cast

import uvicorn

from duebell.api.app import Api
from duebell.base.errors import Unavailable
from duebell.runtime.server.adapter import AsgiAdapter
from duebell.runtime.server.connections import Connection, Connections, Limits
from duebell.schemas.base import Request, Response, build_models

_BACKLOG = 2048
_ACCEPTED_AT_ONCE = 16


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        # create_server adds the address to the cause, as a Python tuple.
        cause = (error.strerror or str(error)).partition(" (while attempting")[0]
        raise Unavailable(f"cannot listen on {host}:{port}: {cause}") from None
    # Connections inherit this. Without it, each response's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve_http(api: Api, listener: socket.socket) -> None:
    """Until SIGINT or SIGTERM."""
    build_models(Request, Response)
    with closing(HttpServer(api, Limits())) as server:
        server.run([listener])


class HttpServer(uvicorn.Server):
    def __init__(self, api: Api, limits: Limits) -> None:
        self._adapter = AsgiAdapter(api, limits)
        self._connections = Connections(limits)
        config = uvicorn.Config(
            self._adapter,
            http=cast(type[Connection], partial(Connection, self._connections)),
            loop="asyncio",
            backlog=_ACCEPTED_AT_ONCE,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # asyncio uses one number for the kernel's queue and for how many it accepts in one go. The
        # second must be small, or a flood would use up the descriptors before any was counted.
        for listener in sockets or ():
            listener.listen(_BACKLOG)
        self._deadlines = asyncio.create_task(self._connections.enforce_deadlines())

    def close(self) -> None:
        self._adapter.close()
