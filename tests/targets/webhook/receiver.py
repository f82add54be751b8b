"""A webhook receiver on 127.0.0.1."""

import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Delivery(NamedTuple):
    at: datetime
    method: str
    path: str
    headers: dict
    body: bytes


def response(status, body=b"", **headers):
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return [f"HTTP/1.1 {status} X\r\nContent-Length: {len(body)}\r\n{lines}\r\n".encode() + body]


class Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        server = self.server
        server.got.append(Delivery(datetime.now(UTC), self.command, self.path, headers, body))
        with suppress(OSError):
            for chunk in server.responses[min(len(server.got), len(server.responses)) - 1]:
                self.wfile.write(chunk)

    do_GET = do_POST = do_PUT = handle_any


class Receiver(ThreadingHTTPServer):
    """Gives its `responses` in turn, each as chunks of bytes. The last one repeats."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}/hook"
        self.got = []
        self.responses = [response(200, b"thanks")]


@contextmanager
def receiving():
    with Receiver() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
