import threading
from queue import SimpleQueue

import pytest

from duebell.model.attempts.report import Report
from duebell.model.job import Outcome
from duebell.runtime.execution.threads import AttemptThreads, HandlerCall

PATIENCE = 30
SUCCESS = Report(Outcome.SUCCEEDED)


@pytest.fixture
def threads():
    threads = AttemptThreads()
    yield threads
    threads.retire_idle()


def run_together(threads, count):
    """Each call blocks until all have begun. Returns the threads that ran them."""
    together, reports, used = threading.Barrier(count, timeout=PATIENCE), SimpleQueue(), set()

    def meet():
        used.add(threading.current_thread())
        together.wait()
        return SUCCESS

    for _ in range(count):
        threads.start(HandlerCall(meet, reports.put))
    for _ in range(count):
        assert reports.get(timeout=PATIENCE) == SUCCESS
        threads.reuse_one()
    return used


def test_no_call_waits_for_another_and_threads_are_reused(threads):
    first = run_together(threads, 8)
    assert first < run_together(threads, 12)


def test_a_call_abandoned_before_it_begins_never_runs_and_starves_no_other(threads):
    run_together(threads, 4)
    heard = []
    call = HandlerCall(lambda: heard.append("ran"), heard.append)
    assert call.abandon()
    threads.start(call)
    assert len(run_together(threads, 4)) == 4
    assert (heard, call.has_stopped(0)) == ([], True)


def test_an_abandoned_call_is_interrupted_and_does_not_report(threads):
    begun, reports = threading.Event(), []

    def spin():
        begun.set()
        while True:
            pass

    call = HandlerCall(spin, reports.append)
    threads.start(call)
    assert begun.wait(PATIENCE)
    assert call.abandon()
    assert (call.has_stopped(PATIENCE), reports) == (True, [])


def test_a_call_that_has_reported_cannot_be_abandoned():
    reports = []
    call = HandlerCall(lambda: SUCCESS, reports.append)
    assert call.run()
    assert (call.abandon(), reports) == (False, [SUCCESS])
