"""One HTTP request on a connection of its own: no proxy, no redirect and no second try."""

import logging
import socket
import ssl
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from contextvars import ContextVar
from functools import cache
from http.client import HTTPException
from typing import NamedTuple
from urllib.parse import urlsplit

from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError

from duebell.model.job_spec import Webhook
from duebell.targets.webhook.address_policy import Network
from duebell.targets.webhook.connect import connect

NETWORK_ERRORS = (OSError, HTTPException, HTTPError)
RESPONSE_BYTES = 32 * 1024

# urllib3 logs the whole URL when a response's headers are malformed.
_sending = ContextVar("sending", default=False)
logging.getLogger("urllib3.connection").addFilter(lambda _: not _sending.get())


class WebhookResponse(NamedTuple):
    status: int
    retry_after: str | None
    body: bytes
    """The start of the body, or nothing if that did not arrive in time."""


class _Plain(HTTPConnection):
    connected: socket.socket

    def _new_conn(self) -> socket.socket:
        return self.connected


class _Secure(_Plain, HTTPSConnection):
    """Verifies the certificate against the URL's host name, whatever address was dialled."""


def send_request(
    target: Webhook,
    headers: Mapping[str, str],
    body: bytes,
    allowed: Sequence[Network],
    seconds: float,
) -> WebhookResponse:
    deadline = time.monotonic() + seconds
    url = urlsplit(target.url)
    host, path = url.hostname or "", (url.path or "/") + (url.query and f"?{url.query}")
    connection = (
        _Secure(host, url.port or 443, timeout=seconds, ssl_context=tls_context())
        if url.scheme == "https"
        else _Plain(host, url.port or 80, timeout=seconds)
    )
    token = _sending.set(True)
    try:
        with connect(host, connection.port, allowed, seconds) as sock, closing(connection):
            connection.connected = sock
            # A server may respond, say with 413, and hang up before it has read the body.
            with suppress(BrokenPipeError, ConnectionResetError):
                connection.request(
                    target.method,
                    path,
                    body or None,
                    headers,
                    preload_content=False,
                    decode_content=False,
                )
            with closing(connection.getresponse()) as response:
                # Headers that were cut short look complete.
                if time.monotonic() >= deadline:
                    raise TimeoutError
                start = b""
                # The status has decided the outcome; the body is only for the record.
                with suppress(*NETWORK_ERRORS):
                    start = response.read(RESPONSE_BYTES)
                return WebhookResponse(response.status, response.headers.get("retry-after"), start)
    finally:
        _sending.reset(token)


@cache
def tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()
