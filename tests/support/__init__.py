from datetime import UTC, datetime

START = datetime(2027, 1, 6, 10, 0, tzinfo=UTC)
"""A Wednesday."""


def submit(scheduler, *steps, **body):
    """A job for the scripted task, which takes one step for each call."""
    return scheduler.client.jobs.submit({"task": "script", "payload": list(steps), **body})


def submit_many(scheduler, count, **body):
    """Jobs for the echo task, in batches. Returns their ids."""
    ids = []
    for start in range(0, count, 500):
        jobs = [{"task": "echo", **body}] * min(500, count - start)
        response = scheduler.request("POST", "/v1/jobs/batch", {"jobs": jobs})
        ids += [item["job"]["id"] for item in response.json["items"]]
    return ids


def read(scheduler, job):
    return scheduler.client.jobs.get(getattr(job, "id", job))


def outcomes(job):
    return [attempt.outcome for attempt in job.attempts]


def put_schedule(scheduler, id="s", steps=(), **fields):
    body = {"job": {"task": "script", "payload": list(steps)}, **fields}
    response = scheduler.request("PUT", f"/v1/schedules/{id}", body)
    assert response.status in (200, 201), response.text
    return response.json


def get_schedule(scheduler, id="s"):
    return scheduler.request("GET", f"/v1/schedules/{id}").json


def runs_of(scheduler, id="s"):
    """Oldest first."""
    return scheduler.request("GET", f"/v1/jobs?schedule_id={id}&limit=1000").json["items"][::-1]


def minutes(times):
    """Each time as minutes after START."""
    return [(time - START).total_seconds() / 60 for time in times]
