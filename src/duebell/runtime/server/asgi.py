"""Serve the API over HTTP, by turning each request into the event that API Gateway would send."""

import base64
import socket
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any
from urllib.parse import parse_qs

import uvicorn

from duebell.api.app import Api
from duebell.base import bounds
from duebell.base.errors import Unavailable

Packet = MutableMapping[str, Any]


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        # create_server adds the address to the cause, as a Python tuple.
        cause = (error.strerror or str(error)).partition(" (while attempting")[0]
        raise Unavailable(f"cannot listen on {host}:{port}: {cause}") from None
    # Connections inherit this. Without it, each response's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve_http(api: Api, listener: socket.socket) -> None:
    """Until SIGINT or SIGTERM."""
    config = uvicorn.Config(
        AsgiAdapter(api),
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    uvicorn.Server(config).run([listener])


class AsgiAdapter:
    def __init__(self, api: Api) -> None:
        self._api = api

    async def __call__(
        self,
        scope: Packet,
        receive: Callable[[], Awaitable[Packet]],
        send: Callable[[Packet], Awaitable[None]],
    ) -> None:
        body = bytearray()
        while True:
            packet = await receive()
            if packet["type"] == "http.disconnect":
                return
            body += packet["body"]
            # Past the limit, enough has been read for the API to reject it.
            if not packet.get("more_body") or len(body) > bounds.BODY_BYTES:
                break
        # On the event loop's own thread, so that the API sees one request at a time.
        response = self._api.handle(
            gateway_event(
                scope["method"],
                scope["path"],
                scope["query_string"].decode("latin-1"),
                {
                    name.decode("latin-1"): value.decode("latin-1")
                    for name, value in scope["headers"]
                },
                bytes(body),
            )
        )
        content = (response["body"] or "").encode()
        headers = {**response["headers"], "Content-Length": str(len(content))}
        await send(
            {
                "type": "http.response.start",
                "status": response["statusCode"],
                "headers": [(name.encode(), value.encode()) for name, value in headers.items()],
            }
        )
        await send({"type": "http.response.body", "body": content})


def gateway_event(
    method: str, path: str, query: str, headers: dict[str, str], body: bytes
) -> dict[str, Any]:
    """`path` is decoded, as API Gateway's is."""
    parameters = parse_qs(query, keep_blank_values=True)
    return {
        "version": "2.0",
        "rawPath": path,
        "rawQueryString": query,
        "queryStringParameters": {name: ",".join(values) for name, values in parameters.items()},
        "headers": headers,
        "requestContext": {"stage": "$default", "http": {"method": method, "path": path}},
        "body": base64.b64encode(body).decode(),
        "isBase64Encoded": True,
    }
