"""The requests about schedules."""

from contextlib import suppress
from datetime import date
from typing import Annotated, Any

from msgspec.structs import replace
from pydantic import BeforeValidator, Field, SkipValidation, StrictBool, StrictInt, StrictStr

from duebell.base import bounds, jsontext
from duebell.model.fields import (
    GroupName,
    Id,
    Moment,
    Name,
    Payload,
    PositiveSpan,
    Request,
    Span,
    Zone,
    require_zone,
)
from duebell.model.recurrence import Calendar, Dialect, Dst, FoldRule, GapRule, OnMatch, Timing
from duebell.model.requests import JobBody, PageQuery
from duebell.model.schedule import Definition, Misfire, Overlap, ScheduleState

Count = Annotated[StrictInt, Field(ge=1, le=10**9)]
Note = Annotated[StrictStr, Field(max_length=500)]


def _read_date(value: object) -> date:
    # pydantic would read a number as epoch seconds.
    with suppress(ValueError):
        if isinstance(value, str):
            return date.fromisoformat(value)
    raise ValueError('must be a date, written as "2027-12-24"')


class DstRequest(Request):
    gap: GapRule = "shift"
    fold: FoldRule = "first"


class CalendarRequest(Request):
    holidays: Name | None = None
    dates: Annotated[
        list[Annotated[date, BeforeValidator(_read_date)]],
        Field(max_length=bounds.CALENDAR_DATES),
    ] = Field(default_factory=list)
    weekends: StrictBool = False
    on_match: OnMatch = "skip"


class TimingRequest(Request):
    cron: Annotated[StrictStr, Field(max_length=1000)] | None = None
    every: PositiveSpan | None = None
    dialect: Dialect | None = None
    timezone: Zone | None = None
    dst: DstRequest | None = None
    calendar: CalendarRequest | None = None
    start_at: Moment | None = None
    end_at: Moment | None = None

    def timing(self, base: Timing) -> Timing:
        """`base`, changed in the fields that were given. A null restores a default."""
        changes = self._given(Timing())
        if self.cron is not None or self.every is not None:
            base = replace(base, cron=None, every=None, dialect=None)
        if self.dst:
            changes["dst"] = Dst(self.dst.gap, self.dst.fold)
        if given := self.calendar:
            dates = tuple(sorted(set(given.dates)))
            changes["calendar"] = Calendar(given.holidays, dates, given.weekends, given.on_match)
        zone = self.timezone or (None if base.timezone == "UTC" else base.timezone)
        for field, moment in ("start_at", self.start_at), ("end_at", self.end_at):
            if moment:
                changes[field] = require_zone(field, moment, zone)
        return replace(base, **changes)

    def _given(self, defaults: Timing | Definition) -> dict[str, Any]:
        return {
            name: getattr(defaults, name) if (value := getattr(self, name)) is None else value
            for name in self.model_fields_set.intersection(defaults.__struct_fields__)
        }


class PreviewRequest(TimingRequest):
    after: Moment | None = None
    count: Annotated[StrictInt, Field(ge=1, le=bounds.PAGE_SIZE)] = 5


class SchedulePatch(TimingRequest):
    job: JobBody | None = None
    name: Name | None = None
    group: GroupName | None = None
    paused: StrictBool | None = None
    max_runs: Count | None = None
    jitter: Span | None = None
    misfire: Misfire | None = None
    misfire_grace: PositiveSpan | None = None
    overlap: Overlap | None = None
    pause_after_failures: Count | None = None
    alert_after: PositiveSpan | None = None

    def definition(self, base: Definition) -> Definition:
        job = self.job.fingerprint() if self.job else base.job
        changes = self._given(Definition()) | {"job": job, "timing": self.timing(base.timing)}
        return replace(base, **changes)


class ScheduleRequest(SchedulePatch):
    id: Id | None = None
    job: JobBody


class NamedSchedule(ScheduleRequest):
    id: Id


class ScheduleBatch(Request):
    schedules: Annotated[list[SkipValidation[NamedSchedule]], Field(max_length=bounds.BATCH_SIZE)]


class SyncRequest(Request):
    """All the schedules of one owner."""

    owner: Name
    schedules: Annotated[list[NamedSchedule], Field(max_length=bounds.BATCH_SIZE)]
    prune: StrictBool = False
    dry_run: StrictBool = False


class PauseRequest(Request):
    note: Note | None = None


class TriggerRequest(Request):
    id: Id | None = None
    scheduled_for: Moment | None = None
    payload: Payload = Field(default_factory=lambda: jsontext.NULL)
    note: Note | None = None


class BackfillRequest(Request):
    start: Moment
    end: Moment
    dry_run: StrictBool = False
    force: StrictBool = False


class ScheduleQuery(PageQuery):
    prefix: Annotated[str, Field(max_length=bounds.NAME_LENGTH)] | None = None
    group: GroupName | None = None
    state: ScheduleState | None = None
    owner: Name | None = None
