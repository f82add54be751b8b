"""What the sweeper measures each minute. It reads the store, so it sees what workers did too."""

from dataclasses import dataclass

from duebell.backends.store import Index, Range
from duebell.base.time import Duration
from duebell.engine.context import Context
from duebell.engine.monitoring import status
from duebell.engine.pagination import list_records
from duebell.model.job import Job, State
from duebell.model.record import Lane
from duebell.model.requests import PageQuery
from duebell.model.schedule import UNHEALTHY_SCHEDULES, Schedule

_JOBS = PageQuery(limit=100)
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
    return Gauges(
        oldest_overdue=status.oldest_overdue(ctx),
        oldest_unstarted=_oldest_unstarted(ctx),
        late_schedules=sum(schedule.late_for is not None for schedule in unhealthy),
        failures_in_a_row=max((schedule.consecutive_failures for schedule in unhealthy), default=0),
        queues_without_worker=status.queues_without_worker(ctx, workers),
    )


def _oldest_unstarted(ctx: Context) -> Duration:
    # Stuck jobs are at the front of the lane, or at its back once rescue has put them off.
    lane = [Range(Lane.ACTIVE)]
    jobs = list(list_records(ctx, Job, Index.LANE, lane, _JOBS).items)
    if len(jobs) == _JOBS.limit:
        jobs += list_records(ctx, Job, Index.LANE, lane, _JOBS, descending=True).items
    now = ctx.clock.now()
    due = [max(job.run_at, job.created_at) for job in jobs if job.state is State.QUEUED]
    return now - min([now, *due])
