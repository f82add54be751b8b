"""A socket to a checked address, which is cut when its time is up."""

import socket
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress

from duebell.targets.webhook.address_policy import Network, permitted


@contextmanager
def connect(
    host: str, port: int, allowed: Sequence[Network], seconds: float
) -> Iterator[socket.socket]:
    """The name is resolved once, so it cannot change between the check and the connection."""
    deadline = time.monotonic() + seconds
    addresses = permitted(_resolve(host, port, seconds), allowed)
    # TLS takes the socket over, so the timer holds a second handle on it.
    with _connect(addresses, port, deadline) as sock, sock.dup() as handle:
        # A socket's timeout starts again at every byte, so it cannot end a slow drip.
        cut = threading.Event()
        timer = threading.Timer(deadline - time.monotonic(), _cut, (handle, cut))
        timer.daemon = True
        timer.start()
        try:
            sock.settimeout(seconds)
            yield sock
        except Exception:
            if cut.is_set():
                raise TimeoutError from None
            raise
        finally:
            timer.cancel()
            timer.join()


def _resolve(host: str, port: int, seconds: float) -> list[str]:
    """In a thread, because getaddrinfo has no timeout."""
    found: Future[list[str]] = Future()

    def look_up() -> None:
        try:
            responses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            found.set_result(list(dict.fromkeys(str(response[4][0]) for response in responses)))
        except Exception as error:
            found.set_exception(error)

    threading.Thread(target=look_up, name="resolver", daemon=True).start()
    return found.result(seconds)


def _connect(addresses: list[str], port: int, deadline: float) -> socket.socket:
    *earlier, last = addresses
    for address in earlier:
        # An address that never responds must leave time for the next.
        with suppress(OSError):
            return _open(address, port, (deadline - time.monotonic()) / 2)
    return _open(last, port, deadline - time.monotonic())


def _open(address: str, port: int, seconds: float) -> socket.socket:
    if seconds <= 0:
        raise TimeoutError
    sock = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.settimeout(seconds)
        sock.connect((address, port))
    except BaseException:
        sock.close()
        raise
    return sock


def _cut(sock: socket.socket, cut: threading.Event) -> None:
    cut.set()
    with suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)
