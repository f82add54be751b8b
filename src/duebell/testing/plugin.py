"""The pytest plugin. It loads wherever duebell is installed, so its imports wait for a fixture."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from duebell.sdk.app import App
    from duebell.testing.kit import Kit


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("duebell_app", "The app behind the duebell fixture, as module:attribute")
    parser.addini("duebell_queues", "Queues with a consumer, besides the tasks' own", type="args")
    parser.addini("duebell_plain_queues", "Plain SQS queues that jobs may be sent to", type="args")


@pytest.fixture
def duebell_app(pytestconfig: pytest.Config) -> App:
    """The app under test. Override this fixture, or set the ini option of the same name."""
    from duebell.runtime.load_app import load_app

    if not (name := pytestconfig.getini("duebell_app")):
        pytest.fail(
            "duebell_app: define a fixture of this name that returns your App, "
            'or set duebell_app = "tasks:app" in pytest\'s configuration',
            pytrace=False,
        )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(pytestconfig.rootpath)
        return load_app(name)


@pytest.fixture
def duebell_start() -> datetime:
    """Where the clock starts: a Monday, at midnight UTC."""
    return datetime(2030, 1, 7, tzinfo=UTC)


@pytest.fixture
def duebell_queues(pytestconfig: pytest.Config) -> Sequence[str]:
    """Queues with a consumer, besides `default` and those that tasks name."""
    return list(pytestconfig.getini("duebell_queues"))


@pytest.fixture
def duebell_plain_queues(pytestconfig: pytest.Config) -> Sequence[str]:
    """Plain SQS queues that jobs may be sent to."""
    return list(pytestconfig.getini("duebell_plain_queues"))


@pytest.fixture
def duebell(
    duebell_app: App,
    duebell_start: datetime,
    duebell_queues: Sequence[str],
    duebell_plain_queues: Sequence[str],
) -> Iterator[Kit]:
    """A scheduler for your app, on moto, with a clock that the test moves."""
    if missing := [name for name in ("moto", "time_machine") if find_spec(name) is None]:
        pytest.fail(
            f"The duebell fixture needs {' and '.join(missing)}. Install duebell with its "
            'testing extra: pip install "path/to/duebell[testing]"',
            pytrace=False,
        )
    from duebell.testing.kit import running

    with running(
        duebell_app, duebell_start, queues=duebell_queues, plain_queues=duebell_plain_queues
    ) as kit:
        yield kit
