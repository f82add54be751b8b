import socket
from ipaddress import ip_address

import pytest

from tests.support import read
from tests.targets.webhook.receiver import receiving


@pytest.fixture
def receiver():
    with receiving() as server:
        yield server


class Network:
    """No name is really looked up, and sockets reach only these ports of 127.0.0.1."""

    def __init__(self, port):
        self.ports = {port}
        self.names = {}
        self.lookups = []
        self.connected = []

    def resolve(self, host, port, *_, **__):
        self.lookups.append(host)
        try:
            addresses = self.names.get(host) or [str(ip_address(host))]
        except ValueError:
            raise socket.gaierror(socket.EAI_NONAME, "Name not known") from None
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (one, port)) for one in addresses]


@pytest.fixture(autouse=True)
def network(monkeypatch, receiver):
    network, connect = Network(receiver.port), socket.socket.connect

    def guarded(sock, address):
        network.connected.append(address[0])
        if address[0] != "127.0.0.1" or address[1] not in network.ports:
            raise ConnectionRefusedError(111, "Connection refused")
        connect(sock, address)

    monkeypatch.setattr(socket, "getaddrinfo", network.resolve)
    monkeypatch.setattr(socket.socket, "connect", guarded)
    return network


@pytest.fixture
def send(scheduler, receiver):
    """Submits a webhook, and returns the job as it is after its first attempt."""

    def send(**fields):
        response = scheduler.request("POST", "/v1/jobs", {"url": receiver.url, **fields})
        assert response.status == 201, response.text
        scheduler.advance()
        return read(scheduler, response.json["id"])

    return send
