"""The shapes of answers about the scheduler itself. `operations_views` fills them."""

from datetime import datetime
from typing import Literal

from duebell.model.answers import Answer, Problem
from duebell.model.security.api_key import Role


class KeyInfo(Answer):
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


class KeyPage(Answer):
    items: list[KeyInfo]
    cursor: str | None


class AuditInfo(Answer):
    at: datetime
    actor: str
    key_id: str | None
    action: str
    target: str
    detail: str | None


class AuditPage(Answer):
    items: list[AuditInfo]
    cursor: str | None


class QueueStatus(Answer):
    name: str
    kind: Literal["consumer", "worker", "plain"]
    paused: bool
    paused_at: datetime | None
    note: str | None


class QueuePage(Answer):
    items: list[QueueStatus]
    cursor: None


class BulkFailure(Answer):
    id: str
    error: Problem


class BulkResult(Answer):
    """One part of the work. Send the request again with `cursor` until that is null."""

    dry_run: bool
    matched: int
    changed: int
    ids: list[str]
    failures: list[BulkFailure]
    cursor: str | None


class DeadGroup(Answer):
    task: str | None
    reason: str | None
    error_group: str
    """The error with its numbers and ids masked. Lists and bulk requests take it as a filter."""
    count: int
    first_at: datetime
    last_at: datetime
    example_id: str


class DeadLetters(Answer):
    items: list[DeadGroup]
    complete: bool
    """False if there are older dead jobs than the ones counted."""


class Finding(Answer):
    code: str
    subject: str | None
    """The queue or schedule concerned."""
    message: str


class Caller(Answer):
    name: str
    role: Role


class Status(Answer):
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


class StatsPoint(Answer):
    at: datetime
    succeeded: int
    dead: int
    cancelled: int
    lateness_mean: float | None
    lateness_max: float | None


class Stats(Answer):
    step: float
    counted_to: datetime | None
    points: list[StatsPoint]


class UpcomingItem(Answer):
    at: datetime
    kind: Literal["job", "schedule"]
    id: str
    task: str | None
    queue: str


class Upcoming(Answer):
    items: list[UpcomingItem]
