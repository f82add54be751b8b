"""The shapes of answers, for the OpenAPI document and the client. `views` fills them."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict

from duebell.model.job import Outcome, State


class Response(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Problem(Response):
    """An RFC 9457 problem document."""

    type: str
    title: str
    status: int
    detail: str


class AttemptInfo(Response):
    number: int
    started_at: datetime
    finished_at: datetime | None
    outcome: Outcome | None
    error: str | None
    traceback: str | None


class RetryInfo(Response):
    attempts: int | None
    backoff: float | None
    max_backoff: float | None


class LimitInfo(Response):
    key: str
    concurrency: int | None
    rate: int | None
    per: float | None


class JobTerms(Response):
    task: str | None
    url: str | None
    method: str | None
    headers: dict[str, str] | None
    queue: str
    group: str | None
    payload: Any
    payload_omitted: bool
    retry: RetryInfo | None
    timeout: float | None
    expires_after: float | None
    limit: LimitInfo | None
    needs: "list[LinkedTerms]"
    then: "list[LinkedTerms]"
    on_failure: "list[LinkedTerms]"


class LinkedTerms(JobTerms):
    delay: float


class JobInfo(JobTerms):
    """A job. Durations are in seconds."""

    id: str
    state: State
    reason: str | None
    detail: str
    scheduled_for: datetime
    run_at: datetime
    created_at: datetime
    finished_at: datetime | None
    idempotency_key: str
    schedule_id: str | None
    note: str | None
    linked_from: str | None
    prerequisites: list[str]
    follow_ups: list[str]
    cancel_requested: bool
    dispatches: int
    attempt: int
    snoozes: int
    replays: int
    attempts: list[AttemptInfo]
    result: Any


class JobPage(Response):
    items: list[JobInfo]
    cursor: str | None


class JobBatchItem(Response):
    status: int
    job: JobInfo | None = None
    error: Problem | None = None


class JobBatchResult(Response):
    items: list[JobBatchItem]


class GroupCancellation(Response):
    group: str
    cancelled: int
    running: int
    complete: bool


class WorkerInfo(Response):
    id: str
    name: str
    alive: bool
    queues: list[str]
    tasks: list[str]
    concurrency: int
    running: int
    started_at: datetime
    last_seen: datetime
    clock_offset: float | None


class WorkerPage(Response):
    items: list[WorkerInfo]
    cursor: str | None


class Health(Response):
    status: str
