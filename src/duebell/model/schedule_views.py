"""Schedules as the API shows them."""

from msgspec import Raw
from msgspec.structs import asdict

from duebell.base.time import Instant, to_datetime
from duebell.model.schedule import Definition, Gap, RunSummary, Schedule, ScheduleState
from duebell.model.views import View, seconds_view, spec_view, time_view


def schedule_view(schedule: Schedule, now: Instant, payload: Raw | None = None) -> View:
    recent = [_run_view(run) for run in reversed(schedule.recent)]
    active = schedule.state is ScheduleState.ACTIVE
    return {
        "id": schedule.id,
        "state": schedule.state,
        "detail": schedule.detail,
        "owner": schedule.owner,
        "description": schedule.description,
        "next_run_at": time_view(schedule.cursor) if active else None,
        **definition_view(schedule.definition),
        "timezone": schedule.timezone,
        "job": spec_view(schedule.spec, payload),
        "paused": schedule.state is ScheduleState.PAUSED,
        "paused_by": schedule.paused_by,
        "created_at": to_datetime(schedule.created_at),
        "updated_at": to_datetime(schedule.updated_at),
        "runs": schedule.runs,
        "missed": schedule.missed,
        "skipped": schedule.skipped,
        "gaps": [_gap_view(gap) for gap in reversed(schedule.gaps)],
        "consecutive_failures": schedule.consecutive_failures,
        "health": {
            "overdue": schedule.is_overdue(now),
            "failing": schedule.is_failing,
            "slow": schedule.is_slow,
            "late_for": time_view(schedule.late_for),
            "success_rate": schedule.success_rate,
        },
        "last_run": recent[0] if recent else None,
        "recent_runs": recent,
    }


def definition_view(definition: Definition) -> View:
    timing = definition.timing
    return {
        "name": definition.name,
        "group": definition.group,
        "cron": timing.cron,
        "every": seconds_view(timing.every),
        "dialect": timing.dialect,
        "timezone": timing.timezone,
        "dst": asdict(timing.dst),
        "calendar": timing.calendar and asdict(timing.calendar),
        "start_at": time_view(timing.start_at),
        "end_at": time_view(timing.end_at),
        "max_runs": definition.max_runs,
        "jitter": seconds_view(definition.jitter),
        "misfire": definition.misfire,
        "misfire_grace": seconds_view(definition.misfire_grace),
        "overlap": definition.overlap,
        "pause_after_failures": definition.pause_after_failures,
        "alert_after": seconds_view(definition.alert_after),
        "paused": definition.paused,
    }


def _gap_view(gap: Gap) -> View:
    return asdict(gap) | {"first": to_datetime(gap.first), "last": to_datetime(gap.last)}


def _run_view(run: RunSummary) -> View:
    return asdict(run) | {
        "scheduled_for": to_datetime(run.scheduled_for),
        "finished_at": to_datetime(run.finished_at),
        "duration": seconds_view(run.duration),
    }
