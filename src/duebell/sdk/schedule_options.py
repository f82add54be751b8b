"""Schedules that are declared in code, beside their tasks."""

from collections.abc import Mapping
from typing import Any, TypedDict

from duebell.base.time import DurationLike, TimeLike
from duebell.model.recurrence import Dialect
from duebell.model.schedule import Misfire, Overlap
from duebell.sdk.task import Task


class TimingOptions(TypedDict, total=False):
    every: DurationLike | None
    dialect: Dialect | None
    timezone: str | None
    dst: Mapping[str, str] | None
    calendar: Mapping[str, object] | None
    start_at: TimeLike | None
    end_at: TimeLike | None


class ScheduleOptions(TimingOptions, total=False):
    job: Mapping[str, object]
    name: str | None
    group: str | None
    paused: bool
    max_runs: int | None
    jitter: DurationLike | None
    misfire: Misfire | None
    misfire_grace: DurationLike | None
    overlap: Overlap | None
    pause_after_failures: int | None
    alert_after: DurationLike | None


def declare(
    task: Task[Any, Any], id: str, cron: str | None, payload: object, options: ScheduleOptions
) -> dict[str, object]:
    """A schedule's body. It is checked when it is synced, as that takes the timing libraries."""
    job = {"task": task.name, "queue": task.queue, "payload": payload, **options.get("job", {})}
    return {"id": id, "cron": cron, **options, "job": job}
