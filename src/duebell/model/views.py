"""Records as the API shows them. Plain dicts, so that payloads stay text to the end."""

from datetime import datetime
from http import HTTPStatus
from typing import Any, TypeAlias

from msgspec import Raw

from duebell.base.errors import DuebellError
from duebell.base.time import SECOND, Duration, Instant, format_time, to_datetime
from duebell.model.job import Attempt, Hold, Job, Outcome, State
from duebell.model.job_spec import HIDDEN, JobSpec, LimitSpec
from duebell.model.worker import Worker

View: TypeAlias = dict[str, Any]

_HOLDS = {
    Hold.EARLIER_RUN: "Waiting for an earlier run of its schedule to end.",
    Hold.PREREQUISITES: "Waiting for its prerequisites.",
    Hold.QUEUE_PAUSED: "Waiting: its queue is paused.",
    Hold.LIMIT: "Waiting in line: its limit is full.",
}


def problem_view(error: DuebellError) -> View:
    title = HTTPStatus(error.status).phrase
    return {"type": "about:blank", "title": title, "status": error.status, "detail": error.detail}


def job_view(job: Job, payload: Raw | None = None) -> View:
    """A large payload is shown only when it is passed in."""
    return {
        "id": job.id,
        "state": job.state,
        "reason": job.reason or job.hold,
        "detail": job.detail or _explain(job),
        **spec_view(job.spec, payload),
        "scheduled_for": to_datetime(job.scheduled_for),
        "run_at": to_datetime(job.run_at),
        "created_at": to_datetime(job.created_at),
        "finished_at": time_view(job.finished_at),
        "idempotency_key": job.idempotency_key,
        "schedule_id": job.schedule_id,
        "note": job.note,
        "linked_from": job.linked_from,
        "prerequisites": job.prerequisites,
        "follow_ups": job.follow_ups,
        "cancel_requested": job.cancel_requested,
        "dispatches": job.dispatches,
        "attempt": job.attempt,
        "snoozes": job.snoozes,
        "replays": job.replays,
        "attempts": [_attempt_view(attempt) for attempt in job.attempts],
        "result": job.result,
    }


def spec_view(spec: JobSpec, payload: Raw | None = None) -> View:
    retry = spec.retry and {
        "attempts": spec.retry.attempts,
        "backoff": seconds_view(spec.retry.backoff),
        "max_backoff": seconds_view(spec.retry.max_backoff),
    }
    return {
        "task": spec.task,
        "url": spec.webhook and spec.webhook.url,
        "method": spec.webhook and spec.webhook.method,
        # Their values are often secrets.
        "headers": spec.webhook and {name: HIDDEN for name, _ in spec.webhook.headers},
        "queue": spec.queue,
        "group": spec.group,
        "payload": spec.payload if payload is None else payload,
        "payload_omitted": payload is None and spec.blob is not None,
        "retry": retry,
        "timeout": seconds_view(spec.timeout),
        "expires_after": seconds_view(spec.expires_after),
        "limit": spec.limit and _limit_view(spec.limit),
        "needs": [_linked_view(linked) for linked in spec.needs],
        "then": [_linked_view(linked) for linked in spec.then],
        "on_failure": [_linked_view(linked) for linked in spec.on_failure],
    }


def _linked_view(spec: JobSpec) -> View:
    return spec_view(spec) | {"delay": seconds_view(spec.delay)}


def _limit_view(limit: LimitSpec) -> View:
    per = None if limit.rate is None else seconds_view(limit.per)
    return {"key": limit.key, "concurrency": limit.concurrency, "rate": limit.rate, "per": per}


def worker_view(worker: Worker, now: Instant) -> View:
    return {
        "id": worker.id,
        "name": worker.name,
        "alive": worker.is_alive(now),
        "queues": worker.queues,
        "tasks": worker.tasks,
        "concurrency": worker.concurrency,
        "running": worker.running,
        "started_at": to_datetime(worker.started_at),
        "last_seen": to_datetime(worker.last_seen),
        "clock_offset": seconds_view(worker.clock_offset),
    }


def time_view(instant: Instant | None) -> datetime | None:
    return None if instant is None else to_datetime(instant)


def seconds_view(duration: Duration | None) -> float | None:
    if duration is None:
        return None
    return duration / SECOND if duration % SECOND else duration // SECOND


def _attempt_view(attempt: Attempt) -> View:
    return {
        "number": attempt.number,
        "started_at": to_datetime(attempt.started_at),
        "finished_at": time_view(attempt.finished_at),
        "outcome": attempt.outcome,
        "error": attempt.error,
        "traceback": attempt.traceback,
    }


def _explain(job: Job) -> str:
    """Where the job stands, for states that need no stored detail."""
    last = job.attempts[-1].outcome if job.attempts else None
    if job.state is State.RUNNING:
        return f"Attempt {job.attempt} is running."
    if job.hold:
        return _HOLDS[job.hold]
    if job.finished:
        return "Handed to its queue." if last is Outcome.DELIVERED else "Succeeded."
    before = f" The last attempt ended as {last}." if last else ""
    due = format_time(job.run_at)
    if job.state is State.SCHEDULED:
        return f"Not yet dispatched; due at {due}.{before}"
    if job.dispatches == 1:
        return f"Dispatched, not yet started; due at {due}.{before}"
    return (
        f"Dispatched {job.dispatches} times but never started; due at {due}. "
        f"Queue {job.spec.queue} has a backlog or no consumer.{before}"
    )
