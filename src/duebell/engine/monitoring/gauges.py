"""What the sweeper measures each minute. It reads the store, so it sees what workers did too."""

from dataclasses import dataclass

from duebell.backends.store import Index, Range
from duebell.base.time import Duration
from duebell.engine.context import Context
from duebell.engine.monitoring import status
from duebell.engine.pagination import list_records
from duebell.model.schedule import UNHEALTHY_SCHEDULES, Schedule
from duebell.schemas.base import PageQuery

_SCHEDULES = PageQuery(limit=status.COUNTED_UP_TO)


@dataclass(frozen=True, kw_only=True)
class Gauges:
    oldest_overdue: Duration
    oldest_unstarted: Duration
    late_schedules: int
    failures_in_a_row: int
    """The longest streak among schedules in trouble."""
    queues_without_worker: list[str]


def measure(ctx: Context) -> Gauges:
    unhealthy = list_records(
        ctx, Schedule, Index.GROUP, [Range(UNHEALTHY_SCHEDULES)], _SCHEDULES
    ).items
    needs_workers = any(queue.worker for queue in ctx.queues.values())
    workers = status.live_workers(ctx) if needs_workers else []
    unstarted, now = status.oldest_unstarted(ctx), ctx.clock.now()
    return Gauges(
        oldest_overdue=status.oldest_overdue(ctx),
        oldest_unstarted=now - min([now, *unstarted.values()]),
        late_schedules=sum(schedule.late_for is not None for schedule in unhealthy),
        failures_in_a_row=max((schedule.consecutive_failures for schedule in unhealthy), default=0),
        queues_without_worker=status.queues_without_worker(ctx, workers),
    )
