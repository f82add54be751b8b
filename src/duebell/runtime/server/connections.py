"""Deadlines and a cap for HTTP connections, which uvicorn lacks. All of it runs on the event loop.

A connection is either being served, or waiting for its client to send or to read. Only a waiting
one has a deadline, and only a waiting one is closed to make room.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from time import monotonic
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from duebell.api.routing import problem
from duebell.base import bounds
from duebell.base.errors import DuebellError, Unavailable

_HEADER_BYTES = 64 * bounds.KIB
_SLOWEST_UPLOAD = 16 * bounds.KIB
"""Bytes a second."""
_PIPELINED = 200
# asyncio would read 256 KiB from every socket at once.
_READ_BYTES = 32 * bounds.KIB


@dataclass(frozen=True)
class Limits:
    descriptors: int = 600
    """One for each connection, and one for each body in a file. A process often has 1,024."""
    idle_seconds: float = 20
    """For a request's headers to arrive, and for a client to read more of its response."""
    body_seconds: float = 30
    """How far an upload may fall behind the slowest rate."""
    queue_seconds: float = 30
    """How long a request may wait for a thread."""
    unsent_bytes: int = 32 * bounds.KIB * bounds.KIB
    """For all responses that their clients have yet to read."""


class _TimedOut(DuebellError):
    status = 408


class _HeadersTooLarge(DuebellError):
    status = 431


class Connections:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.read_buffer = memoryview(bytearray(_READ_BYTES))
        self.waiting: dict[Connection, None] = {}
        """Those that have waited longest come first."""
        self.served: set[Connection] = set()
        self.with_file: set[Connection] = set()

    def make_room(self) -> None:
        while self.waiting and self._descriptors() > self.limits.descriptors:
            cause = f"the server is at its limit of {self.limits.descriptors} connections"
            next(iter(self.waiting)).drop(Unavailable(f"connection: {cause}; try again"))

    def _descriptors(self) -> int:
        return len(self.waiting) + len(self.served) + len(self.with_file)

    def drop_slow_readers(self) -> None:
        """Keep the newest unread responses that fit in memory, and always the very newest."""
        held = 0
        for connection in reversed([each for each in self.waiting if each.unsent]):
            if held > self.limits.unsent_bytes:
                connection.drop()
            held += connection.unsent

    async def enforce_deadlines(self) -> None:
        while True:
            await asyncio.sleep(self.limits.idle_seconds / 20)
            for connection in list(self.waiting):
                connection.check_deadline()


class Connection(HttpToolsProtocol, asyncio.BufferedProtocol):
    """Adds to the callbacks of asyncio and httptools. The app finds it in `scope["state"]`."""

    def __init__(self, connections: Connections, **options: Any) -> None:
        options["app_state"] = {"connection": self}
        super().__init__(**options)
        self._all = connections
        self._closed = False
        self._expires_at = 0.0
        self._unsent_before = 0
        self._header_bytes = 0
        self._body_bytes: int | None = None
        """None unless a body is on its way."""
        self._unanswered = 0

    @property
    def unsent(self) -> int:
        return self.transport.get_write_buffer_size()

    @contextmanager
    def being_served(self) -> Iterator[None]:
        # It counts even if its client leaves, or abandoned requests could pile up without limit.
        self._all.waiting.pop(self, None)
        self._all.served.add(self)
        try:
            yield
        finally:
            self._all.served.discard(self)
            self._wait(self._all.limits.idle_seconds)

    def opened_file(self) -> None:
        if not self._closed:
            self._all.with_file.add(self)
            self._all.make_room()

    def closed_file(self) -> None:
        self._all.with_file.discard(self)

    def responded(self) -> None:
        self._unanswered -= 1
        self._unsent_before = self.unsent
        if self._unsent_before:
            self._all.drop_slow_readers()

    def check_deadline(self) -> None:
        limits = self._all.limits
        if self.unsent < self._unsent_before:
            self._unsent_before = self.unsent
            self._wait(limits.idle_seconds)
        elif monotonic() < self._expires_at:
            return
        elif self._body_bytes is not None and self._unanswered:
            self.drop(_TimedOut(f"body: stalled for {limits.body_seconds:g} seconds; try again"))
        elif self._header_bytes:
            self.drop(_TimedOut(f"headers: took over {limits.idle_seconds:g} seconds to arrive"))
        else:
            self.drop()

    def drop(self, error: DuebellError | None = None) -> None:
        # The error must not be taken for the response to a request that is being carried out.
        if error and not (self.unsent or self.transport.is_closing() or self in self._all.served):
            self.transport.write(_last_response(error))
        # `close` would wait for the client to read.
        self.transport.abort()
        self._forget()

    def _wait(self, seconds: float) -> None:
        if not self._closed and self not in self._all.served:
            self._expires_at = monotonic() + seconds
            self._all.waiting.pop(self, None)
            self._all.waiting[self] = None

    def _forget(self) -> None:
        self._closed = True
        self._all.waiting.pop(self, None)
        if self not in self._all.served:
            self.closed_file()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait(self._all.limits.idle_seconds)
        self._all.make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        super().connection_lost(exc)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._all.read_buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._header_bytes += nbytes
        self.data_received(bytes(self._all.read_buffer[:nbytes]))
        if self._header_bytes > _HEADER_BYTES:
            self.drop(_HeadersTooLarge(f"headers: are over the {_HEADER_BYTES} bytes allowed"))
        elif self._unanswered > _PIPELINED:
            self.drop()

    def on_headers_complete(self) -> None:
        self._header_bytes = self._body_bytes = 0
        self._unanswered += 1
        self._wait(self._all.limits.body_seconds)
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        self._body_bytes = (self._body_bytes or 0) + len(body)
        if self._body_bytes <= bounds.BODY_BYTES:
            left = self._expires_at - monotonic() + len(body) / _SLOWEST_UPLOAD
            self._wait(min(left, self._all.limits.body_seconds))
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes, self._body_bytes = 0, None
        super().on_message_complete()


def _last_response(error: DuebellError) -> bytes:
    reply = problem(error)
    content = reply.body.encode()
    headers = {**reply.all_headers(), "Content-Length": len(content), "Connection": "close"}
    lines = [f"HTTP/1.1 {reply.status} {HTTPStatus(reply.status).phrase}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode() + content
