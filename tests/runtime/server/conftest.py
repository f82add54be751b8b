import pytest

from tests.support.server import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared, as one takes a second to start. A test that stops a server makes its own."""
    with Server(tmp_path_factory.mktemp("serve")) as server:
        yield server
