import pytest
from standardwebhooks import Webhook

from tests.support.server import Server, run_duebell

pytestmark = pytest.mark.slow


def test_serve_sends_a_signed_webhook_to_loopback(tmp_path, receiver, network):
    with Server(tmp_path) as server:
        network.ports.add(server.port)
        server.wait_for_state(server.submit(None, url=receiver.url, payload=[1]), "succeeded")
        [item] = server.request("GET", "/v1/webhooks/secrets").json["items"]
    [got] = receiver.got
    assert Webhook(item["secret"]).verify(got.body, got.headers) == [1]


def test_serve_rejects_a_bad_network(tmp_path):
    done = run_duebell(tmp_path, "serve", "--port", "0", "--allow-network", "inside")
    assert done.returncode != 0
    assert '--allow-network: "inside" is not a network' in done.stderr
