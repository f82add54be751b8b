from concurrent.futures import ThreadPoolExecutor

import pytest

from duebell.base import bounds
from duebell.cli.commands.serve import needs_keys
from tests.support.server import Server


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    """A server that demands keys, and a key that was made while it ran."""
    with Server(tmp_path_factory.mktemp("keyed"), "--require-keys") as server:
        yield server, server.create_key()


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("Host", "example.test"),
        ("Host", "127.0.0.1.example.test"),
        ("Origin", "https://example.test"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", "null"),
    ],
)
def test_a_foreign_host_or_origin_is_forbidden(server, header, value):
    response = server.request("PUT", "/v1/jobs/foreign", {"task": "echo"}, {header: value})
    assert response.status == 403
    assert response.json["detail"].startswith(f"{header}:")
    assert server.request("GET", "/v1/jobs/foreign").status == 404


def test_the_servers_own_host_and_origin_are_let_in(server):
    for headers in {"Origin": server.url}, {"Host": f"localhost:{server.port}"}:
        assert server.request("GET", "/v1/jobs", headers=headers).status == 200


def test_only_loopback_goes_without_keys():
    for host in "127.0.0.1", "::1", "localhost":
        assert not needs_keys(host, require_keys=False)
        assert needs_keys(host, require_keys=True)
    for host in "0.0.0.0", "::", "", "192.0.2.1", "localhost.example.test":
        assert needs_keys(host, require_keys=False)


def test_require_keys_lets_in_only_a_key_that_was_created(keyed):
    server, key = keyed
    assert server.request("GET", "/v1/jobs").status == 401
    assert server.request("GET", "/v1/jobs", headers=bearer(key[:-1])).status == 401
    assert server.request("GET", "/v1/jobs", headers=bearer(key)).status == 200
    assert server.request("GET", "/healthz").status == 200


def test_a_key_is_neither_stored_nor_logged(keyed):
    server, key = keyed
    server.request("GET", "/v1/jobs", headers=bearer(key))
    stored = b"".join(path.read_bytes() for path in server.directory.glob("duebell.db*"))
    assert b"admin" in stored
    assert key.encode() not in stored
    assert key not in server.log


def test_concurrent_requests_never_see_each_others_key_or_body(keyed):
    server, key = keyed

    def call(client):
        allowed = client % 2 == 0
        for n in range(15):
            id = f"client{client}-{n}"
            # Long enough to arrive in several pieces.
            body = {"task": "echo", "id": id, "payload": id * 8000, "delay": "1h"}
            response = server.request("POST", "/v1/jobs", body, bearer(key if allowed else "wrong"))
            stored = server.request("GET", f"/v1/jobs/{id}", headers=bearer(key))
            assert (response.status, stored.status) == ((201, 200) if allowed else (401, 404))
            for job in (response.json, stored.json) if allowed else ():
                assert (job["id"], job["payload"]) == (id, body["payload"])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, range(8)))


def test_a_payload_comes_back_unchanged(server):
    payload = (
        '{"":[9007199254740993,0.1,1e400,12345678901234567890.12345678901234567891],'
        '"\\u0000":"a\\u0000b","🔔":"\\ud83d\\udd14"}'
    )
    created = server.request("POST", "/v1/jobs", f'{{"task":"echo","payload":{payload}}}'.encode())
    id = created.json["id"]
    server.wait_for_state(id, "succeeded")
    finished = server.request("GET", f"/v1/jobs/{id}")
    assert f'"payload":{payload}' in created.text
    assert f'"payload":{payload}' in finished.text
    assert '"result":{"":[9007199254740993,0.1,1E+400,12345678901234567890.1234' in finished.text


@pytest.mark.parametrize(
    ("size", "field"),
    [(bounds.PAYLOAD_BYTES, "payload"), (bounds.BODY_BYTES, "body"), (20 * 2**20, "body")],
)
def test_an_oversize_request_gets_413_and_stores_nothing(server, size, field):
    response = server.request("PUT", "/v1/jobs/large", {"task": "echo", "payload": "x" * size})
    assert response.status == 413
    assert response.json["detail"].startswith(f"{field}:")
    assert server.request("GET", "/v1/jobs/large").status == 404
