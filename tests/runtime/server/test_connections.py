"""Slow, stalled and numerous clients. Most use a server in this process, with small limits."""

import json
import socket
import threading
from contextlib import ExitStack, closing, suppress
from http.client import HTTPResponse
from pathlib import Path

import pytest

from duebell.api.app import Api
from duebell.backends.store import Result
from duebell.base import bounds
from duebell.runtime.server.asgi import HttpServer, listen
from duebell.runtime.server.connections import Limits
from tests.support import submit
from tests.support.server import PATIENCE, Server, wait_for

pytestmark = pytest.mark.slow

JOB = b'{"id":"a","task":"echo"}'


def head(method, path, length=0):
    text = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
    return text.encode()


def post(body):
    return head("POST", "/v1/jobs", len(body)) + body


def answer(client):
    with closing(HTTPResponse(client)) as response:
        response.begin()
        return f"{response.status} {json.loads(response.read()).get('detail')}"


def drain(client):
    """Everything up to the end of the connection."""
    data = b""
    with suppress(ConnectionResetError):
        while part := client.recv(2**20):
            data += part
    return data


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def connector(stack, port):
    def connect(data=b""):
        client = stack.enter_context(socket.create_connection(("127.0.0.1", port), PATIENCE))
        client.sendall(data)
        return client

    return connect


@pytest.fixture
def start(local, stack):
    """Returns a function that connects and sends. Its `state` is the server's `Connections`."""

    def start(**limits):
        listener = stack.enter_context(listen("127.0.0.1", 0))
        # The kernel would take in megabytes on behalf of a client that does not read.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        api = Api(local.ctx, require_keys=False)
        server = stack.enter_context(closing(HttpServer(api, Limits(**limits))))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        connect = connector(stack, listener.getsockname()[1])
        connect.state = server._connections
        return connect

    return start


@pytest.fixture
def blocked_writes(local, monkeypatch):
    """Writes wait until this event is set."""
    go, write = threading.Event(), local.ctx.store.write
    monkeypatch.setattr(local.ctx.store, "write", lambda g: go.wait(PATIENCE) and write(g))
    return go


def test_idle_and_half_sent_connections_are_closed_and_store_nothing(start, local):
    connect = start(idle_seconds=0.3, body_seconds=0.3)
    idle, headers, body = connect(), connect(b"GET /healthz HT"), connect(post(JOB + b" ")[:-1])
    assert answer(headers) == "408 headers: took over 0.3 seconds to arrive"
    assert answer(body).startswith("408 body: stalled")
    assert [drain(client) for client in (idle, headers, body)] == [b""] * 3
    assert local.request("GET", "/v1/jobs/a").status == 404


@pytest.mark.parametrize("opening", [b"GET /healthz HTTP/1.1\r\nX: ", head("POST", "/", 10**6)])
def test_a_trickle_does_not_keep_a_connection_open(start, opening):
    connect = start(idle_seconds=0.2, body_seconds=0.2)
    client = connect(opening)

    def is_cut_off():
        try:
            client.sendall(b"x")
        except ConnectionError:
            return True

    wait_for(is_cut_off, "the server to hang up")


def test_a_request_past_a_limit_is_rejected_before_the_rest_is_sent(start):
    connect = start()
    assert answer(connect(head("POST", "/v1/jobs", bounds.BODY_BYTES + 1))).startswith("413 body:")
    assert answer(connect(b"GET / HTTP/1.1\r\nX: ".ljust(2**16 + 1, b"x"))).startswith("431 head")


@pytest.mark.parametrize(("size", "status"), [(10**6, "201"), (bounds.BODY_BYTES + 1, "413")])
def test_a_chunked_body_has_the_same_limit(start, size, status):
    opening = head("POST", "/v1/jobs").replace(b"Content-Length: 0", b"Transfer-Encoding: chunked")
    client = start()(opening + b"%x\r\n%s\r\n0\r\n\r\n" % (size, JOB.ljust(size)))
    assert answer(client).startswith(status)


def test_a_newcomer_replaces_the_oldest_connection_that_is_not_being_served(start, blocked_writes):
    connect = start(descriptors=3)
    served = connect(post(JOB))
    wait_for(lambda: connect.state.served, "the request to start")
    oldest, newer = connect(), connect()
    assert answer(connect(head("GET", "/healthz"))) == "200 None"
    assert answer(oldest).startswith("503 connection: the server is at its limit of 3")
    blocked_writes.set()
    assert answer(served).startswith("201")
    newer.sendall(head("GET", "/healthz"))
    assert answer(newer) == "200 None"


def test_reads_go_on_while_every_writer_is_stuck(start, blocked_writes):
    connect = start()
    bodies = [b'{"task":"echo"}'.ljust(size) for size in [0] * 20 + [10**6] * 2]
    writers = [connect(post(body)) for body in bodies]
    wait_for(lambda: len(connect.state.served) == len(writers), "the requests to arrive")
    for path in "/healthz", "/v1/jobs":
        assert answer(connect(head("GET", path))) == "200 None"
    blocked_writes.set()
    assert {answer(writer)[:3] for writer in writers} == {"201"}


def test_a_request_that_waited_too_long_for_a_thread_is_not_carried_out(start, local):
    assert answer(start(queue_seconds=-1)(post(JOB))).startswith("503 the server is too busy")
    assert local.request("GET", "/v1/jobs/a").status == 404


@pytest.mark.parametrize("limits", [{"idle_seconds": 0.3}, {"unsent_bytes": 1, "idle_seconds": 99}])
def test_a_client_that_does_not_read_its_response_is_dropped(start, local, limits):
    submit(local, id="a", payload="x" * 250_000, delay="1h")
    connect = start(**limits)
    client = connect(head("GET", "/v1/jobs/a"))
    client.recv(1)
    [connection] = list(connect.state.waiting)
    connect(head("GET", "/v1/jobs/a"))
    wait_for(lambda: connection not in connect.state.waiting, "the reader to be dropped")
    assert len(drain(client)) < 250_000


def test_a_flood_of_stalled_clients_takes_little_and_blocks_nobody(tmp_path, stack):
    resource = pytest.importorskip("resource")
    if not hasattr(resource, "prlimit"):
        pytest.skip("only Linux can set a limit on another process")
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(before[0], 2048), before[1]))
    stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, before)
    server = stack.enter_context(Server(tmp_path))
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (1024, 1024))
    connect = connector(stack, server.port)
    for _ in range(100):
        connect(head("POST", "/v1/jobs", bounds.BODY_BYTES) + b" " * 2_000_000)
    for _ in range(1100):
        connect(b"GET /heal")
    server.wait_for_state(server.submit("echo"), "succeeded")
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) < 150_000
    assert "Traceback" not in server.log


def test_changes_to_one_job_take_turns_instead_of_racing(start, local, blocked_writes):
    results, write = [], local.ctx.store.write
    local.ctx.store.write = lambda groups: results.extend(found := write(groups)) or found
    connect = start()
    clients = [connect(head("PUT", "/v1/jobs/a", len(JOB)) + JOB) for _ in range(12)]
    wait_for(lambda: len(connect.state.served) == len(clients), "the requests to arrive")
    blocked_writes.set()
    assert sorted(answer(client)[:3] for client in clients) == ["200"] * 11 + ["201"]
    assert set(results) == {Result.WRITTEN}
