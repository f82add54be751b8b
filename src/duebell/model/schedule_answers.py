"""The shapes of answers about schedules. `schedule_views` fills them."""

from datetime import date, datetime
from typing import Any, Literal

from duebell.model.answers import JobTerms, Problem, Response
from duebell.model.job import State
from duebell.model.recurrence import Dialect, FoldRule, GapRule, OnMatch
from duebell.model.schedule import GapReason, Misfire, Overlap, PausedBy, ScheduleState


class DstInfo(Response):
    gap: GapRule
    fold: FoldRule


class CalendarInfo(Response):
    holidays: str | None
    dates: list[date]
    weekends: bool
    on_match: OnMatch


class GapInfo(Response):
    reason: GapReason
    first: datetime
    last: datetime
    count: int


class RunInfo(Response):
    id: str
    scheduled_for: datetime
    state: State
    finished_at: datetime
    duration: float | None


class ScheduleHealth(Response):
    overdue: bool
    failing: bool
    """More than three failures in a row, or paused for its failures."""
    slow: bool
    """The last run took over 80% of the time between runs."""
    late_for: datetime | None
    """A time that saw no success within alert_after."""
    success_rate: float | None


class ScheduleInfo(Response):
    """A schedule. Durations are in seconds, and `gaps` and `recent_runs` are newest first."""

    id: str
    state: ScheduleState
    detail: str | None
    owner: str | None
    description: str
    next_run_at: datetime | None
    name: str | None
    group: str | None
    cron: str | None
    every: float | None
    dialect: Dialect | None
    timezone: str
    dst: DstInfo
    calendar: CalendarInfo | None
    start_at: datetime | None
    end_at: datetime | None
    max_runs: int | None
    jitter: float
    misfire: Misfire
    misfire_grace: float
    overlap: Overlap
    pause_after_failures: int | None
    alert_after: float | None
    job: JobTerms
    paused: bool
    paused_by: PausedBy | None
    created_at: datetime
    updated_at: datetime
    runs: int
    missed: int
    skipped: int
    gaps: list[GapInfo]
    consecutive_failures: int
    health: ScheduleHealth
    last_run: RunInfo | None
    recent_runs: list[RunInfo]


class SchedulePage(Response):
    items: list[ScheduleInfo]
    cursor: str | None


class ScheduleBatchItem(Response):
    status: int
    schedule: ScheduleInfo | None = None
    error: Problem | None = None


class ScheduleBatchResult(Response):
    items: list[ScheduleBatchItem]


class Preview(Response):
    next: list[datetime]
    description: str


class BackfillItem(Response):
    id: str
    scheduled_for: datetime
    exists: bool
    """The time had a run already, so it gets no other."""


class BackfillResult(Response):
    dry_run: bool
    created: int
    items: list[BackfillItem]


class FieldChange(Response):
    field: str
    before: Any
    after: Any


class SyncItem(Response):
    id: str
    action: Literal["create", "update", "unchanged", "delete", "keep"]
    """With "keep", the schedule is no longer declared, and pruning would delete it."""
    description: str
    changes: list[FieldChange]


class SyncResult(Response):
    owner: str
    dry_run: bool
    items: list[SyncItem]
