import threading
from datetime import timedelta
from unittest.mock import patch

import pytest

from duebell import Invalid
from duebell.base.time import SECOND
from duebell.engine.transactions.commit import read as read_store
from duebell.model.job import Job
from duebell.testing.moto.lambdas import EnvironmentEnded
from tests.support import START, outcomes, read, submit
from tests.support.faults import hanging
from tests.support.server import wait_for


def invoke(cloud, records, seconds=None):
    response = cloud.consumers["default"].invoke({"Records": records}, seconds)
    return [item["itemIdentifier"] for item in response["batchItemFailures"]]


def test_a_batch_runs_concurrently(cloud, script):
    together = threading.Barrier(10, timeout=30)
    script.app.task("meet")(lambda payload, run: together.wait())
    jobs = [submit(cloud, task="meet") for _ in range(10)]
    assert invoke(cloud, cloud.receive("default")) == []
    assert {read(cloud, job).state for job in jobs} == {"succeeded"}


def test_a_slow_job_does_not_hold_back_its_neighbours_outcome(cloud, script):
    quick = submit(cloud)

    @script.app.task("slow")
    def slow(payload, run):
        for _ in range(1000):
            if read(cloud, quick).state == "succeeded":
                return "saw it"
        return "never saw it"

    job = submit(cloud, task="slow")
    cloud.deliver()
    assert read(cloud, job).result == "saw it"


def test_only_unreadable_messages_are_reported_as_failed(cloud, script):
    jobs = [submit(cloud, step) for step in ["ok"] * 7 + ["fail"]]
    poison = [{"messageId": "a", "body": "{"}, {"messageId": "b", "body": '{"format": 99}'}]
    assert invoke(cloud, poison + cloud.receive("default")) == ["a", "b"]
    cloud.advance(hours=1)
    assert [script.ids.count(job.id) for job in jobs] == [1] * 7 + [4]


def test_an_unreadable_message_ends_in_the_dead_letter_queue(cloud):
    cloud.sqs.send_message(QueueUrl=cloud.urls["default"], MessageBody='"junk"')
    cloud.advance(hours=4)
    assert cloud.take_dead_letters() == ["junk"]


def test_a_message_delivered_twice_runs_once(cloud, script):
    job = submit(cloud)
    [record] = cloud.receive("default")
    assert invoke(cloud, [record, record | {"messageId": "twin"}]) == []
    assert invoke(cloud, [record]) == []
    assert script.ids == [job.id]


@pytest.mark.parametrize("early", [0.5, 200])
def test_an_early_message_does_not_start_its_job_early(cloud, script, early):
    with patch("duebell.backends.aws.sqs.delay_seconds", return_value=0):
        submit(cloud, delay=early)
    [record] = cloud.receive("default")
    assert invoke(cloud, [record]) == []
    cloud.advance(seconds=early)
    assert script.times == [START + timedelta(seconds=early)]


def test_a_job_is_not_started_without_enough_lambda_time(cloud, script):
    long, short = submit(cloud, timeout=120), submit(cloud, timeout=10)
    assert invoke(cloud, cloud.receive("default"), seconds=60) == []
    assert script.ids == [short.id]
    cloud.advance(seconds=2)
    assert outcomes(read(cloud, long)) == ["succeeded"]


def test_a_timeout_that_the_consumer_cannot_give_is_rejected_or_dead(cloud, script):
    with pytest.raises(Invalid, match=r"timeout: .* 4m50s at most"):
        submit(cloud, timeout="1h")
    script.app.task("long", timeout="1h")(script.task)
    job = submit(cloud, task="long")
    cloud.advance()
    assert (read(cloud, job).reason, script.calls) == ("timeout_too_long", [])


def test_a_handler_stuck_past_its_timeout_ends_the_environment(cloud, script):
    release, resumed = threading.Event(), []

    @script.app.task("stuck", timeout=10)
    def stuck(payload, run):
        cloud.skip(seconds=11)
        release.wait(30)
        resumed.append(True)

    job = submit(cloud, task="stuck", retry={"attempts": 1})
    with pytest.raises(EnvironmentEnded):
        invoke(cloud, cloud.receive("default"))
    release.set()
    job = read(cloud, job)
    assert (outcomes(job), job.attempts[0].error) == (["timed_out"], "Timed out after 10s")
    assert resumed == []


def test_a_result_that_comes_after_the_timeout_is_not_recorded(cloud, script):
    script.app.task("late", timeout=10)(lambda payload, run: cloud.skip(seconds=11) or "result")
    job = submit(cloud, task="late", retry={"attempts": 1})
    cloud.advance()
    assert (outcomes(read(cloud, job)), read(cloud, job).result) == (["timed_out"], None)


@pytest.mark.parametrize("padding", ["", "x" * 200_000])
def test_a_plain_queue_gets_the_payload_as_it_was_sent(cloud, padding):
    payload = (
        '{"":[9007199254740993,0.1,1e400,-0,1.10,0.1234567890123456789012345678901234567890],'
        f'"text":"\\u0000 🔔 {padding}"}}'
    )
    body = f'{{"task":"t","queue":"events","id":"p","delay":600,"payload":{payload}}}'
    assert cloud.request("POST", "/v1/jobs", body.encode()).status == 201
    cloud.advance(seconds=599)
    assert cloud.take_messages("events") == []
    cloud.advance(seconds=1)
    job = read(cloud, "p")
    assert cloud.take_messages("events") == [
        f'{{"version":1,"id":"p","task":"t","payload":{payload},'
        '"scheduled_for":"2027-01-06T10:10:00Z","schedule_id":null,'
        f'"idempotency_key":"{job.idempotency_key}"}}'
    ]
    assert (job.state, outcomes(job)) == ("succeeded", ["delivered"])


def test_a_job_can_snooze_forty_times_in_a_row(cloud, script):
    """On AWS this also takes RecursiveLoop.ALLOW, which tests/infra holds the template to."""
    job = submit(cloud, *["snooze 1"] * 40, "ok", retry={"attempts": 1})
    cloud.advance(seconds=40)
    assert (read(cloud, job).state, len(script.calls)) == ("succeeded", 41)


def test_after_a_crash_each_job_of_the_batch_runs_alone(cloud, script):
    jobs = [submit(cloud, retry={"attempts": 2}) for _ in range(4)]
    with hanging():
        cloud.deliver()
    cloud.skip(minutes=10)
    cloud.tick()
    fresh = submit(cloud)
    invocations = []
    while records := cloud.receive("default"):
        cloud.consume("default", records)
        invocations.append(script.ids[sum(map(len, invocations)) :])
    assert sorted(invocations) == sorted([job.id] for job in (*jobs, fresh))


def test_a_stuck_handler_keeps_its_lease_and_its_limit_while_its_neighbour_runs(cloud, script):
    release, seen = threading.Event(), []
    script.app.task("stuck", timeout=1)(lambda payload, run: release.wait(30))

    @script.app.task("neighbour")
    def neighbour(payload, run):
        for _ in range(8):
            cloud.skip(seconds=6)
            wait_for(lambda: stored_lease().until > cloud.clock.now() + 9 * SECOND, "a renewal")
            cloud.tick()
        seen.append(read(cloud, stuck).state)

    def stored_lease():
        return read_store(cloud.ctx, lambda tx: tx.get(Job, stuck.id)).lease

    stuck = submit(cloud, task="stuck", limit={"key": "k", "concurrency": 1})
    submit(cloud, task="neighbour")
    with pytest.raises(EnvironmentEnded):
        invoke(cloud, cloud.receive("default"))
    release.set()
    assert (seen, outcomes(read(cloud, stuck))) == (["running"], ["timed_out"])
