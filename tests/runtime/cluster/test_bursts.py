"""On a server, the outcomes of a burst are recorded by a second thread."""

import threading
from unittest.mock import patch

import pytest

from duebell import App
from duebell.base.errors import Unavailable
from duebell.runtime.execution.dispatcher import Grace
from tests.support import outcomes, read, submit
from tests.support.server import wait_for

JOBS = 20


@pytest.fixture
def burst(cluster):
    """A node whose next step collects all of these jobs."""
    app, go = App(), threading.Event()
    app.task("script")(lambda payload, run: go.wait())
    with patch.object(cluster.store, "is_remote", True):
        node = cluster.start(app)
    jobs = [submit(node) for _ in range(JOBS)]
    node.dispatcher.step()
    go.set()
    wait_for(lambda: len(node.node.executor._tasks._reports) == JOBS, "the handlers to end")
    return node, jobs


def in_the_second_thread(store, action):
    write = store._write

    def write_after_it(bundles):
        if threading.current_thread() is not threading.main_thread():
            action()
        return write(bundles)

    return patch.object(store, "_write", write_after_it)


def test_a_slow_write_of_outcomes_holds_up_no_start_but_does_hold_up_a_stop(cluster, burst):
    (node, jobs), stored = burst, threading.Event()
    cluster.callback(stored.set)
    with in_the_second_thread(cluster.store, stored.wait):
        node.dispatcher.step()
        later = submit(node)
        wait_for(lambda: node.dispatcher.step() or read(node, later).finished_at, "a later job")
        node.dispatcher.stop(Grace(0))
        node.dispatcher.step()
        assert not node.dispatcher.stopped.is_set()
        stored.set()
        node.deliver()
    assert node.dispatcher.stopped.is_set()
    assert [outcomes(read(node, job)) for job in jobs] == [["succeeded"]] * JOBS


@pytest.mark.parametrize("error", [Unavailable("down"), RuntimeError("a bug")])
def test_outcomes_that_it_could_not_record_are_tried_again(cluster, burst, error):
    def fail():
        raise error

    node, jobs = burst
    with in_the_second_thread(cluster.store, fail):
        node.deliver()
    assert {read(node, job).state for job in jobs} == {"running"}
    cluster.run(1)
    assert [outcomes(read(node, job)) for job in jobs] == [["succeeded"]] * JOBS
