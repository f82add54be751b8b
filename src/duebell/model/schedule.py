"""A schedule's record: what its author asked for, where it has got to, and how it has fared."""

import re
from enum import StrEnum
from functools import lru_cache
from itertools import takewhile
from typing import Literal, TypeAlias

from msgspec import Struct, field

from duebell.base.time import HOUR, MINUTE, SECOND, Duration, Instant, to_datetime
from duebell.model.job_spec import JobSpec
from duebell.model.job_states import State
from duebell.model.monitoring.schedule_trouble import (
    REPORTED_FOR,
    TROUBLED_SCHEDULES,
    Severity,
    Trouble,
)
from duebell.model.record import CONTROL_QUEUE, WARM_UP, Lane, Message, Place, Places, Record
from duebell.model.recurrence import Timing, is_manual

Misfire: TypeAlias = Literal["latest", "all", "skip"]
Overlap: TypeAlias = Literal["skip", "allow", "buffer", "replace"]

ALL_SCHEDULES = "schedules"
"""The partition of the owner index that lists schedules by id."""

FAILURES_TOLERATED = 3
_OVERDUE_AFTER = 90 * SECOND
_BLOCKED_AFTER_TIMES = 3
# As long as Lambda lets a function take to initialise.
_WARM_UP_LEAD = 10 * SECOND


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
    noticed_at: Instant | None = None


class FormerTiming(Struct, frozen=True):
    """What gave the times up to an edit. It is kept while a gap has any of them."""

    until: Instant
    timing: Timing
    anchor: Instant


class Missed(Struct, frozen=True):
    """The times that one outage missed, or several that came close together."""

    first: Instant
    last: Instant
    count: int
    noticed_at: Instant


class RunError(Struct, frozen=True):
    run_id: str
    at: Instant
    error: str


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
    uses_blobs: bool = False
    """It is counted among the users of the blobs that it names."""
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

    backfilling: bool = False
    """A backfill's runs, or runs that they held up, are still in line."""

    runs: int = 0
    missed: int = 0
    skipped: int = 0
    gaps: tuple[Gap, ...] = ()
    former_timings: tuple[FormerTiming, ...] = ()
    recent: tuple[RunSummary, ...] = ()
    consecutive_failures: int = 0
    interval: Duration | None = None
    """The span from the last time that got a run to the next time."""
    awaited: tuple[Instant, ...] = ()
    """With alert_after: the times since the last success, oldest first."""
    late_for: Instant | None = None
    """The latest time that saw no success within alert_after, until one succeeds."""

    extra_runs: int = 0
    """Triggered and backfilled runs, which `runs` leaves out."""
    first_death_at: Instant | None = None
    """When the first of the consecutive failures ended."""
    last_death: RunError | None = None
    missed_lately: Missed | None = None
    """Read it through `last_missed`. Its count is 0 once the times have been backfilled."""

    @property
    def is_manual(self) -> bool:
        """It has no times, so it is active with no cursor."""
        return is_manual(self.definition.timing.cron)

    @property
    def died_at(self) -> Instant | None:
        return self.last_death.at if self.last_death else None

    @property
    def last_missed(self) -> Missed | None:
        if self.spec.drains_outbox:
            # One late run does the work of all those that were missed.
            return None
        return self.missed_lately if self.missed_lately and self.missed_lately.count else None

    def timing_at(self, time: Instant) -> tuple[Timing, Instant]:
        """The timing that was in force then, and its anchor."""
        former = next((each for each in self.former_timings if time <= each.until), None)
        return (former.timing, former.anchor) if former else (self.definition.timing, self.anchor)

    def reported_missed(self, now: Instant) -> Missed | None:
        """The last missed times, for as long as they count as trouble."""
        missed = self.last_missed
        recent = missed and now - missed.noticed_at < REPORTED_FOR[self._severity_of(missed)]
        return missed if recent else None

    def _severity_of(self, missed: Missed) -> Severity:
        succeeded = (run for run in self.recent if run.state is State.SUCCEEDED)
        since = any(run.finished_at > missed.last for run in succeeded)
        return Severity.MISSED_THEN_SUCCEEDED if since else Severity.MISSED

    @property
    def blocked(self) -> Gap | None:
        """The times that an unfinished run is keeping from running, once they are worth a word."""
        if self.state is not ScheduleState.ACTIVE or not self.active:
            return None
        gap = self._replaced() if self.definition.overlap == "replace" else self._skipped()
        if gap is None:
            return None
        # A frequent schedule skips a few times at every retry, but a daily one cannot spare a day.
        many = gap.count >= _BLOCKED_AFTER_TIMES and gap.last - gap.first >= MINUTE
        return gap if many or (self.interval or 0) >= HOUR else None

    def _skipped(self) -> Gap | None:
        gap = self.gaps[-1] if self.gaps else None
        if gap is None or gap.reason is not GapReason.OVERLAP:
            return None
        ended_since = bool(self.recent) and self.recent[-1].finished_at >= gap.last
        # The ids of regular runs sort by time.
        regular = (id for id in self.active if id.startswith(f"{self.id}~"))
        fired_since = any(id > self.run_id(gap.last) for id in regular)
        return None if ended_since or fired_since else gap

    def _replaced(self) -> Gap | None:
        """Under `overlap: replace` no time is skipped, but runs are cancelled before they start."""

        def never_started(run: RunSummary) -> bool:
            return run.state is State.CANCELLED and run.duration is None

        times = [run.scheduled_for for run in takewhile(never_started, reversed(self.recent))]
        # One or two may be an operator's cancels.
        if len(times) < _BLOCKED_AFTER_TIMES:
            return None
        return Gap(GapReason.OVERLAP, min(times), max(times), len(times))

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

    def troubles(self, now: Instant) -> list[Trouble]:
        """What the status reports about it, dismissals aside."""
        severities = self._severities()
        found = {
            Trouble.OVERDUE: self.is_overdue(now),
            Trouble.BROKEN: Severity.BROKEN in severities,
            Trouble.FAILING: Severity.FAILING in severities or Severity.LAST_RUN_DIED in severities,
            Trouble.LATE: Severity.LATE in severities,
            Trouble.SLOW: Severity.SLOW in severities,
            Trouble.BLOCKED: Severity.BLOCKED in severities,
            Trouble.MISSED: self.reported_missed(now) is not None,
        }
        return [trouble for trouble, applies in found.items() if applies]

    def _severities(self) -> dict[Severity, Instant]:
        """The severities of the index that it belongs in, and when each trouble last happened."""
        severities = {}
        if missed := self.last_missed:
            severities[self._severity_of(missed)] = missed.noticed_at
        # An operator who paused it knows already, and one that has ended cannot recover.
        if self.state is ScheduleState.ENDED or self.paused_by is PausedBy.OPERATOR:
            return severities
        if self.state is ScheduleState.BROKEN:
            severities[Severity.BROKEN] = self.cursor or 0
        if self.is_failing:
            severities[Severity.FAILING] = self.died_at or 0
        elif self.consecutive_failures and self.state is not ScheduleState.PAUSED:
            severities[Severity.LAST_RUN_DIED] = self.died_at or 0
        if self.late_for is not None:
            severities[Severity.LATE] = self.late_for
        if self.is_slow:
            severities[Severity.SLOW] = self.recent[-1].finished_at
        if gap := self.blocked:
            severities[Severity.BLOCKED] = gap.last
        return severities

    def _place_in_trouble(self) -> Place | None:
        if not (severities := self._severities()):
            return None
        worst = min(severities)
        return TROUBLED_SCHEDULES, worst.position(severities[worst])

    def run_id(self, time: Instant) -> str:
        return run_id(self.id, time)

    def blobs(self) -> list[str]:
        return self.spec.blobs()

    def places(self) -> Places:
        return Places(
            lane=None if self.wake_at is None else (Lane.SCHEDULES, self.wake_at),
            group=self._place_in_trouble(),
            owner=(ALL_SCHEDULES, 0),
            wait_list=None if self.owner is None else (owned_by(self.owner), 0),
        )

    def message(self) -> Message | None:
        if not self.dispatches or self.cursor is None:
            return None
        return Message(CONTROL_QUEUE, self.kind, self.id, self.ticket, self.cursor, self.dispatches)

    def warm_up(self) -> Message | None:
        # A run with jitter is made ahead of its start, so its own message arrives early.
        if self.cursor is None or self.definition.jitter:
            return None
        return Message(self.spec.route, WARM_UP, WARM_UP, 0, self.cursor - _WARM_UP_LEAD)


RUN_STAMP = re.compile(r"\d{8}T\d{6}(\.\d+)?Z")
"""What follows the last "~" of a run's id."""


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
