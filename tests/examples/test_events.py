"""Replay each file in events/ through the real entry points, with the example app."""

import json
from datetime import datetime
from pathlib import Path
from unittest.mock import patch

import pytest

from duebell.engine.context import Context
from duebell.model.record import CONTROL_QUEUE, RELAY_QUEUE
from examples.hello.app import app
from tests.support import START, outcomes, read
from tests.support.cloud import cloud_scheduler

EVENTS = Path(__file__).parents[2] / "events"
REQUESTS = sorted(path.stem for path in (EVENTS / "requests").glob("*.json"))
API_STATUSES = {"create-job": 201, "list-jobs": 200, "cancel-job": 200}
SWEEPS = ["tick", "continue-shard"]
CONSUMER_FAILURES = {"due-job": [], "poison-message": [{"itemIdentifier": "message-1"}]}


@pytest.fixture
def cloud():
    with cloud_scheduler(app, START, plain_queues=["events"]) as cloud:
        yield cloud


def load(name):
    return json.loads((EVENTS / f"{name}.json").read_text())


def submit_sample(cloud, **body):
    """The job that the samples name. Its first ticket, 1, comes from its nonce."""
    with patch.object(Context, "nonce", return_value=f"{1 << 16:016x}"):
        cloud.client.jobs.submit({"id": "sample", "task": "hello", **body})


def test_no_sample_is_left_out():
    replayed = {
        "requests": REQUESTS,
        "api": API_STATUSES,
        "sweeper": SWEEPS,
        "consumer": CONSUMER_FAILURES,
        "relay": ["due-job"],
    }
    assert set(EVENTS.rglob("*.json")) == {
        EVENTS / folder / f"{name}.json" for folder, names in replayed.items() for name in names
    }


@pytest.mark.parametrize("name", REQUESTS)
def test_a_sample_request_makes_jobs_that_succeed(cloud, name):
    body = load(f"requests/{name}")
    if "jobs" in body:
        jobs = [item["job"] for item in cloud.request("POST", "/v1/jobs/batch", body).json["items"]]
    else:
        jobs = [cloud.request("POST", "/v1/jobs", body).json]
    cloud.advance_to(max(datetime.fromisoformat(job["run_at"]) for job in jobs))
    assert {read(cloud, job["id"]).state for job in jobs} == {"succeeded"}


@pytest.mark.parametrize(("name", "status"), API_STATUSES.items())
def test_the_api_responses_a_gateway_event(cloud, name, status):
    submit_sample(cloud, delay="1h")
    event = load(f"api/{name}")
    event["headers"]["authorization"] = f"Bearer {cloud.key}"
    response = cloud.api.invoke(event)
    assert response["statusCode"] == status
    assert '"task":"hello"' in response["body"]


@pytest.mark.parametrize("name", SWEEPS)
def test_a_sweeper_event_dispatches_what_is_due(cloud, name):
    submit_sample(cloud, delay="1h")
    cloud.skip(minutes=58)
    assert read(cloud, "sample").state == "scheduled"
    cloud.consumers[CONTROL_QUEUE].invoke(load(f"sweeper/{name}"))
    assert read(cloud, "sample").state == "queued"


@pytest.mark.parametrize(("name", "failures"), CONSUMER_FAILURES.items())
def test_a_consumer_event_runs_its_job(cloud, name, failures):
    submit_sample(cloud)
    response = cloud.consumers["default"].invoke(load(f"consumer/{name}"))
    assert response == {"batchItemFailures": failures}
    assert read(cloud, "sample").result["greeting"] == "Hello, world!"


def test_a_relay_event_delivers_the_envelope(cloud):
    submit_sample(cloud, queue="events", payload={"account": 7})
    cloud.consumers[RELAY_QUEUE].invoke(load("relay/due-job"))
    job = read(cloud, "sample")
    assert outcomes(job) == ["delivered"]
    assert [json.loads(body) for body in cloud.take_messages("events")] == [
        {
            "version": 1,
            "id": "sample",
            "task": "hello",
            "payload": {"account": 7},
            "scheduled_for": "2027-01-06T10:00:00Z",
            "schedule_id": None,
            "idempotency_key": job.idempotency_key,
        }
    ]
