"""One deployment serves all the tests here, so each uses job ids of its own.

Give every module `pytestmark = pytest.mark.xdist_group("deploy")`, or each worker deploys again.
"""

from contextlib import closing
from pathlib import Path

import pytest

from tests.deploy.deployment import LOOKAHEAD, Deployment
from tests.deploy.ministack import Ministack
from tests.deploy.workers import LIMITED, Fleet, submit_naps


def pytest_collection_modifyitems(items):
    """The redeploy changes the stack that the other tests share, so it goes after them."""
    here = [n for n, item in enumerate(items) if item.path.parent == Path(__file__).parent]
    ordered = sorted((items[n] for n in here), key=lambda item: "redeploy" in item.path.name)
    for n, item in zip(here, ordered, strict=True):
        items[n] = item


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


@pytest.fixture(scope="session")
def one_killed(deployment, tmp_path_factory):
    """Two workers with 100 jobs behind one limit. One has been killed in the middle of a job."""
    with closing(Fleet(deployment, tmp_path_factory.mktemp("limited"))) as fleet:
        for _ in range(2):
            fleet.start("--queue", "limited")
        options = {"queue": "limited", "limit": {"key": "three", "concurrency": 3}}
        deployment.submit(id=LIMITED[0], task="hold", **options)
        fleet.wait_until(lambda: fleet.notes and fleet.log.count("Working for") == 2)
        submit_naps(deployment, LIMITED[1:], **options)
        fleet.wait_until(lambda: len(fleet.jobs("end")) >= 10)
        fleet.kill(fleet.notes[0].pid)
        yield fleet


@pytest.fixture(scope="session", autouse=True)
def kill_early(request, far_job):
    """The other tests run while the dead worker's lease runs out."""
    if any("one_killed" in test.fixturenames for test in request.session.items):
        request.getfixturevalue("one_killed")
