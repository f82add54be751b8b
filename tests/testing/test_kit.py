from datetime import timedelta

import pytest

from duebell import Client
from duebell.testing.kit import running
from tests.support import START


@pytest.fixture
def kit(script):
    with running(script.app, START, plain_queues=["events"]) as kit:
        yield kit


def test_advancing_runs_each_job_at_its_own_time(kit, script):
    waits = [timedelta(days=days) for days in (1, 7, 30)]
    for wait in waits:
        script.task.schedule([], delay=wait)
    kit.advance(timedelta(days=30))
    assert script.times == [START + wait for wait in waits]


def test_a_second_delivery_runs_the_handler_with_the_same_key_and_no_second_follow_up(kit, script):
    job = script.task.schedule([], delay="3d", then=[{"task": "echo"}])
    assert kit.deliver_twice(job).state == "succeeded"
    first, second = (call.run for call in script.calls if call.run.task == "script")
    assert (first.idempotency_key, second.attempt) == (second.idempotency_key, 2)
    assert (len(script.calls), kit.now) == (3, START + timedelta(days=3))


def test_a_job_that_never_succeeds_cannot_be_delivered_twice(kit, script):
    with pytest.raises(AssertionError, match=r"is dead.*scripted"):
        kit.deliver_twice(script.task.schedule(["give up"]))


def test_failures_keep_their_tracebacks_after_a_retry_succeeds(kit, script):
    job = script.task.schedule(["fail", "snooze 5", "ok"])
    kit.advance(hours=1)
    [failure] = kit.failures()
    assert (failure.job_id, kit.job(job).state) == (job.id, "succeeded")
    assert "in _handle" in failure.traceback


def test_looking_at_a_queue_does_not_empty_it(kit, script):
    kit.client.jobs.create("ship", 7, queue="events")
    script.task.schedule(["give up"])
    kit.advance()
    for _ in range(2):
        assert [message["payload"] for message in kit.messages("events")] == [7]
        assert len(kit.dead_letters()) == 1
    with pytest.raises(ValueError, match="not a plain queue"):
        kit.messages("default")


def test_a_client_made_beforehand_calls_the_tests_scheduler(script):
    client = Client("http://127.0.0.1:9/stage", "another key")
    with running(script.app, START) as kit:
        assert kit.job(client.jobs.create("echo")).task == "echo"
