"""The `network` fixture stubs the resolver, and lets sockets reach only the receiver."""

import ssl
from datetime import timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from duebell.base.errors import Invalid
from duebell.targets.webhook import http
from duebell.targets.webhook.address_policy import (
    LOOPBACK,
    AddressRejected,
    parse_networks,
    permitted,
)
from tests.support import outcomes, read

NOT_PUBLIC = """
    0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.1 169.254.0.1 172.16.0.1 192.0.0.9 192.168.0.1 224.0.0.1
    255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2001::1
    2002:a00:1:: fc00::1 fe80::1 fec0::1 ff02::1
""".split()  # noqa: SIM905


@pytest.mark.parametrize("address", NOT_PUBLIC)
def test_an_address_that_is_not_public_is_rejected(address):
    with pytest.raises(AddressRejected):
        permitted([address], [])


def test_public_addresses_are_permitted():
    public = ["11.0.0.1", "::ffff:11.0.0.1", "64:ff9b::11.0.0.1", "2a00::1"]
    assert permitted(public, []) == public


def test_allowing_a_network_allows_nothing_else():
    allowed = [*LOOPBACK, *parse_networks("x", [" 10.1.0.0/16", ""])]
    addresses = ["10.2.0.1", "10.1.0.1", "64:ff9b::127.0.0.1"]
    assert permitted(addresses, allowed) == ["10.1.0.1"]


def test_a_bad_network_is_rejected_by_name():
    with pytest.raises(Invalid, match="--allow-network: "):
        parse_networks("--allow-network", ["10.0.0.1/8"])


def test_a_name_with_a_private_address_is_dead_with_no_connection(send, network):
    network.names["inside.test"] = ["10.0.0.1"]
    job = send(url="http://inside.test/")
    assert (job.state, job.attempt, network.connected) == ("dead", 1, [])
    assert "10.0.0.1 is not a public address" in job.detail


def test_the_relay_rejects_loopback_by_default(cloud, receiver, network):
    del cloud.consumers["~relay"]._environment["DUEBELL_WEBHOOK_NETWORKS"]
    job = cloud.request("POST", "/v1/jobs", {"url": receiver.url}).json
    cloud.advance()
    assert (read(cloud, job["id"]).state, network.connected) == ("dead", [])


def test_one_lookup_leads_to_the_checked_address_past_any_proxy(
    send, receiver, network, monkeypatch
):
    monkeypatch.setenv("http_proxy", "http://proxy.test")
    network.names["mixed.test"] = ["10.0.0.1", "127.0.0.1"]
    assert send(url=f"http://mixed.test:{receiver.port}/").state == "succeeded"
    assert (network.lookups, network.connected) == (["mixed.test"], ["127.0.0.1"])
    assert receiver.got[0].headers["host"] == f"mixed.test:{receiver.port}"


def test_an_unknown_name_is_retried(send):
    job = send(url="http://missing.test/")
    assert (outcomes(job), job.finished_at) == (["failed"], None)


def test_tls_verifies_the_host_name(scheduler, send, receiver, network, tmp_path, monkeypatch):
    pem = tmp_path / "right.pem"
    pem.write_bytes(self_signed("right.test", scheduler.now))
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(pem)
    accept = receiver.get_request
    receiver.get_request = lambda: (server.wrap_socket(accept()[0], server_side=True), ("", 0))
    trusting = http.tls_context.__wrapped__()
    trusting.load_verify_locations(pem)
    monkeypatch.setattr(http, "tls_context", lambda: trusting)
    network.names = {"right.test": ["127.0.0.1"], "wrong.test": ["127.0.0.1"]}
    assert send(url=f"https://right.test:{receiver.port}/").state == "succeeded"
    assert "mismatch" in send(url=f"https://wrong.test:{receiver.port}/").attempts[0].error
    assert len(receiver.got) == 1


def self_signed(host, now):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string(f"CN={host}")
    # OpenSSL reads the real clock.
    century = timedelta(days=36500)
    start, end = now - century / 4, now + century
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, start, end)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), False)
    pem = serialization.Encoding.PEM
    return builder.sign(key, hashes.SHA256()).public_bytes(pem) + key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
