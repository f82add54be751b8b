"""A schedule's record: what its author asked for, where it has got to, and how it has fared."""

from enum import StrEnum
from functools import lru_cache
from typing import Literal, TypeAlias

from msgspec import Struct, field

from duebell.base.time import SECOND, Duration, Instant, to_datetime
from duebell.model.job import State
from duebell.model.job_spec import JobSpec
from duebell.model.record import CONTROL_QUEUE, Lane, Message, Places, Record
from duebell.model.recurrence import Timing

Misfire: TypeAlias = Literal["latest", "all", "skip"]
Overlap: TypeAlias = Literal["skip", "allow", "buffer", "replace"]

ALL_SCHEDULES = "schedules"
"""The partition of the owner index that lists schedules by id."""
UNHEALTHY_SCHEDULES = "\tunwell"
"""The partition of the group index that lists unhealthy schedules.

The stored name keeps its spelling. It cannot clash with a user's group, as none has a tab.
"""

FAILURES_TOLERATED = 3
_OVERDUE_AFTER = 90 * SECOND


class ScheduleState(StrEnum):
    ACTIVE = "active"
    PAUSED = "paused"
    ENDED = "ended"
    BROKEN = "broken"


class PausedBy(StrEnum):
    OPERATOR = "operator"
    OWNER = "owner"
    FAILURES = "failures"


class GapReason(StrEnum):
    MISSED = "missed"
    OVERLAP = "overlap"
    PAUSED = "paused"


class Definition(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a request sets. Two requests that give equal definitions ask for the same."""

    timing: Timing = Timing()
    job: str = ""
    """The fingerprint of the job's body."""
    name: str | None = None
    group: str | None = None
    paused: bool = False
    """Whether the owner declared it paused. The schedule's state says whether it is paused."""
    max_runs: int | None = None
    jitter: Duration = 0
    misfire: Misfire = "latest"
    misfire_grace: Duration = 180 * SECOND
    overlap: Overlap = "skip"
    pause_after_failures: int | None = None
    alert_after: Duration | None = None


class Gap(Struct, frozen=True):
    """Consecutive times that got no run."""

    reason: GapReason
    first: Instant
    last: Instant
    count: int


class RunSummary(Struct, frozen=True, omit_defaults=True):
    id: str
    scheduled_for: Instant
    state: State
    finished_at: Instant
    duration: Duration | None = None


class Schedule(Record, frozen=True, kw_only=True):
    kind = "schedule"

    definition: Definition
    spec: JobSpec
    blobs_until: Instant = 0
    owner: str | None = None
    description: str
    timezone: str
    """The zone in force, which a CRON_TZ= prefix may have chosen."""
    anchor: Instant
    """Where an interval counts from."""
    created_at: Instant
    updated_at: Instant

    state: ScheduleState = ScheduleState.ACTIVE
    paused_by: PausedBy | None = None
    detail: str | None = None
    cursor: Instant | None = None
    """The first time that has neither a run nor a gap."""
    catch_up_to: Instant = 0
    """Times up to here have been granted runs, which take several writes to create."""
    ticket: int
    dispatches: int = 0
    wake_at: Instant | None = None

    active: tuple[str, ...] = ()
    """The ids of runs that may be unfinished. Only their own rows say for sure."""
    waiting_runs: tuple[Instant, ...] = field(default=(), name="line")
    """The times of runs that wait for the active ones, oldest first. Stored as "line"."""
    buffered: Instant | None = None
    """The one of `waiting_runs` that the overlap policy put there, if any."""

    runs: int = 0
    missed: int = 0
    skipped: int = 0
    gaps: tuple[Gap, ...] = ()
    recent: tuple[RunSummary, ...] = ()
    consecutive_failures: int = 0
    interval: Duration | None = None
    """The span from the last time that got a run to the next time."""
    awaited: tuple[Instant, ...] = ()
    """With alert_after: the times since the last success, oldest first."""
    late_for: Instant | None = None
    """The latest time that saw no success within alert_after, until one succeeds."""

    @property
    def is_failing(self) -> bool:
        return self.consecutive_failures > FAILURES_TOLERATED or self.paused_by is PausedBy.FAILURES

    @property
    def is_slow(self) -> bool:
        took = self.recent[-1].duration if self.recent else None
        return bool(took and self.interval and took > 0.8 * self.interval)

    @property
    def success_rate(self) -> float | None:
        """The share of the recent runs that succeeded, leaving out cancelled ones."""
        states = [run.state for run in self.recent if run.state is not State.CANCELLED]
        return states.count(State.SUCCEEDED) / len(states) if states else None

    @property
    def alert_at(self) -> Instant | None:
        after = self.definition.alert_after
        return self.awaited[0] + after if after and self.awaited else None

    def is_overdue(self, now: Instant) -> bool:
        active = self.state is ScheduleState.ACTIVE
        return active and self.cursor is not None and now - self.cursor > _OVERDUE_AFTER

    def _is_unhealthy(self) -> bool:
        # An operator who paused it knows already, and one that has ended cannot recover.
        if self.state is ScheduleState.ENDED or self.paused_by is PausedBy.OPERATOR:
            return False
        broken = self.state is ScheduleState.BROKEN
        return broken or self.is_failing or self.is_slow or self.late_for is not None

    def run_id(self, time: Instant) -> str:
        return run_id(self.id, time)

    def places(self) -> Places:
        return Places(
            lane=None if self.wake_at is None else (Lane.SCHEDULES, self.wake_at),
            group=(UNHEALTHY_SCHEDULES, 0) if self._is_unhealthy() else None,
            owner=(ALL_SCHEDULES, 0),
            wait_list=None if self.owner is None else (owned_by(self.owner), 0),
        )

    def message(self) -> Message | None:
        if not self.dispatches or self.cursor is None:
            return None
        return Message(CONTROL_QUEUE, self.kind, self.id, self.ticket, self.cursor, self.dispatches)


def run_id(schedule_id: str, time: Instant) -> str:
    return f"{schedule_id}~{_stamp(time)}"


@lru_cache(maxsize=1024)
def _stamp(time: Instant) -> str:
    moment = to_datetime(time)
    fraction = f".{moment:%f}".rstrip("0") if moment.microsecond else ""
    return f"{moment:%Y%m%dT%H%M%S}{fraction}Z"


def owned_by(owner: str) -> str:
    """The partition of the wait-list index that lists an owner's schedules."""
    return f"owner:{owner}"
