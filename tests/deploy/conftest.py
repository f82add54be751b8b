"""One deployment serves all the tests here, so each uses job ids of its own.

Give every module `pytestmark = pytest.mark.xdist_group("deploy")`, or each worker deploys again.
"""

import pytest

from tests.deploy.deployment import LOOKAHEAD, Deployment
from tests.deploy.ministack import Ministack


@pytest.fixture(scope="session")
def ministack(tmp_path_factory):
    with Ministack(tmp_path_factory.mktemp("ministack")).running() as emulator:
        yield emulator


@pytest.fixture(scope="session")
def deployment(ministack):
    deployment = Deployment(ministack)
    deployment.create()
    return deployment


@pytest.fixture(scope="session", autouse=True)
def far_job(deployment):
    """Waits for a real tick, so it is sent first and the other tests run meanwhile."""
    return deployment.submit(task="hello", payload={"name": "far"}, delay=2 * LOOKAHEAD)
