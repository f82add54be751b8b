"""A real client, behind a gateway that loses responses after the scheduler has acted."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import patch

import pytest

from duebell import Client, Unavailable
from duebell.engine.jobs import submit

ECHO = {"task": "echo"}


@pytest.fixture(params=["hangs up", "answers 504"])
def client(local, request):
    lost = []

    class Gateway(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, _, text = local.request(self.command, self.path, body, dict(self.headers))
            if self.command != "GET" and not lost:
                lost.append(self.path)
                # The worst case: the job has run by the time that the request comes again.
                local.advance()
                if request.param == "hangs up":
                    return
                status, text = 504, ""
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(text.encode())

        do_GET = do_POST = do_PUT = do_DELETE = forward

    with HTTPServer(("127.0.0.1", 0), Gateway) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        with Client(f"http://127.0.0.1:{server.server_port}", local.key) as client:
            yield client
        server.shutdown()
    assert lost


@pytest.mark.parametrize(
    "create",
    [
        pytest.param(lambda c: c.jobs.create("echo"), id="create"),
        pytest.param(lambda c: c.jobs.put("j", "echo"), id="put"),
        pytest.param(lambda c: c.jobs.batch([ECHO])[0].job, id="batch"),
        pytest.param(lambda c: c.schedules.trigger("s"), id="trigger"),
    ],
)
def test_a_lost_response_creates_one_job(local, script, client, create):
    local.client.schedules.put("s", every="1d", job=ECHO)
    job = create(client)
    local.advance()
    assert script.ids == [job.id]


def test_a_lost_response_replays_once_even_if_the_job_dies_again(local, script, client):
    job = script.task.schedule(["give up"])
    local.advance()
    assert client.jobs.retry(job.id).replays == 1
    local.advance()
    assert len(script.calls) == 2


def test_a_delete_whose_response_was_lost_succeeds(local, client):
    local.client.schedules.put("s", every="1d", job=ECHO)
    client.schedules.delete("s")
    assert list(client.schedules.list()) == []


def test_batch_items_that_may_have_landed_are_resent_under_their_ids(local):
    real = submit.submit

    def doubt_the_second(ctx, requests):
        first, *rest = real(ctx, requests)
        return [first, *(Unavailable("no answer") for _ in rest)]

    with patch.object(submit, "submit", doubt_the_second):
        items = local.client.jobs.batch([ECHO, ECHO])
    assert [item.status for item in items] == [201, 200]
    assert len(list(local.client.jobs.list())) == 2


def test_a_server_that_never_responds_is_unavailable():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with (
            Client(url, timeout=0.05, retries=1) as client,
            pytest.raises(Unavailable, match="timed out"),
        ):
            client.health()
