"""However a handler is written and however it ends, its outcome is read rightly."""

import asyncio
import sys
from concurrent.futures import Future

import pytest

from duebell import GiveUp, Snooze
from tests.support import outcomes, read, submit


def generator(fails, run):
    yield 1
    assert not fails


async def async_generator(fails, run):
    yield 1
    assert not fails


async def coroutine(fails, run):
    assert not fails
    return [1]


async def forgets_to_await(fails, run):
    return coroutine(fails, run)


def wraps_a_generator(fails, run):
    return generator(fails, run)


def returns_a_future(fails, run):
    future = Future()
    future.set_exception(AssertionError()) if fails else future.set_result([1])
    return future


def run_once(local, script, handler, payload=None):
    script.app.task("it")(handler)
    job = submit(local, task="it", payload=payload, retry={"attempts": 1})
    local.advance()
    return read(local, job)


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize(
    "handler",
    [generator, async_generator, coroutine, forgets_to_await, wraps_a_generator, returns_a_future],
)
def test_a_handler_is_run_to_its_end(local, script, handler, fails):
    job = run_once(local, script, handler, fails)
    assert (outcomes(job), job.result) == ((["failed"], None) if fails else (["succeeded"], [1]))


def in_a_task_group(*errors):
    async def throw(error):
        raise error

    async def handler(payload, run):
        async with asyncio.TaskGroup() as group:
            for error in errors:
                group.create_task(throw(error))

    return handler


def snoozes_after_yielding(payload, run):
    yield
    raise Snooze("1h")


@pytest.mark.parametrize(
    ("handler", "outcome"),
    [
        (snoozes_after_yielding, "snoozed"),
        (in_a_task_group(GiveUp()), "gave_up"),
        (in_a_task_group(Snooze("1h"), KeyError()), "failed"),
        (lambda payload, run: GiveUp, "gave_up"),
        (lambda payload, run: sys.exit(2), "failed"),
    ],
)
def test_a_signal_counts_wherever_it_is_raised(local, script, handler, outcome):
    assert outcomes(run_once(local, script, handler)) == [outcome]
