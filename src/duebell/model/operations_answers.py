"""The shapes of answers about the scheduler itself. `operations_views` fills them."""

from datetime import datetime
from typing import Literal

from duebell.model.answers import Problem, Response
from duebell.model.security.api_key import Role


class KeyInfo(Response):
    id: str
    name: str
    role: Role
    state: Literal["active", "expired", "revoked"]
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


class NewKey(KeyInfo):
    key: str
    """Shown this once."""


class KeyPage(Response):
    items: list[KeyInfo]
    cursor: str | None


class AuditInfo(Response):
    at: datetime
    actor: str
    key_id: str | None
    action: str
    target: str
    detail: str | None


class AuditPage(Response):
    items: list[AuditInfo]
    cursor: str | None


class QueueStatus(Response):
    name: str
    kind: Literal["consumer", "worker", "plain"]
    paused: bool
    paused_at: datetime | None
    note: str | None


class QueuePage(Response):
    items: list[QueueStatus]
    cursor: None


class BulkFailure(Response):
    id: str
    error: Problem


class BulkResult(Response):
    """One part of the work. Send the request again with `cursor` until that is null."""

    dry_run: bool
    matched: int
    changed: int
    ids: list[str]
    failures: list[BulkFailure]
    cursor: str | None


class DeadGroup(Response):
    task: str | None
    reason: str | None
    error_group: str
    """The error with its numbers and ids masked. Lists and bulk requests take it as a filter."""
    count: int
    first_at: datetime
    last_at: datetime
    example_id: str


class DeadLetters(Response):
    items: list[DeadGroup]
    complete: bool
    """False if there are older dead jobs than the ones counted."""


class Finding(Response):
    code: str
    subject: str | None
    """The queue or schedule concerned."""
    message: str


class Caller(Response):
    name: str
    role: Role


class Status(Response):
    name: str
    version: str
    now: datetime
    caller: Caller
    ok: bool
    problems: list[Finding]
    swept_at: datetime | None
    oldest_overdue: float
    """Seconds by which the most overdue row is late."""
    counts: dict[str, int]
    """Jobs by lane, each counted up to `counts_limit`."""
    counts_limit: int
    queues: list[QueueStatus]
    live_workers: int


class StatsPoint(Response):
    at: datetime
    succeeded: int
    dead: int
    cancelled: int
    lateness_mean: float | None
    lateness_max: float | None


class Stats(Response):
    step: float
    counted_to: datetime | None
    points: list[StatsPoint]


class UpcomingItem(Response):
    at: datetime
    kind: Literal["job", "schedule"]
    id: str
    task: str | None
    queue: str


class Upcoming(Response):
    items: list[UpcomingItem]
