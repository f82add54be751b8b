from datetime import UTC, datetime

START = datetime(2027, 1, 6, 10, 0, tzinfo=UTC)
"""A Wednesday."""


def submit(scheduler, *steps, **body):
    """A job for the scripted task, which takes one step for each call."""
    return scheduler.client.jobs.submit({"task": "script", "payload": list(steps), **body})


def read(scheduler, job):
    return scheduler.client.jobs.get(getattr(job, "id", job))


def outcomes(job):
    return [attempt.outcome for attempt in job.attempts]
