"""Say in words what is wrong, from a bounded number of reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from duebell.backends.store import Index, Range
from duebell.base.time import MINUTE, SECOND, Duration, Instant, format_duration, format_time
from duebell.engine.context import Context
from duebell.engine.pagination import Page, list_records
from duebell.engine.transactions.commit import read
from duebell.model.job import Job, State
from duebell.model.queue import QueuePause
from duebell.model.record import WAKE_LANES, Lane
from duebell.model.schedule import UNHEALTHY_SCHEDULES, Schedule, ScheduleState
from duebell.model.stats import SWEEP_HEARTBEAT_ID, SweepHeartbeat
from duebell.model.worker import Worker
from duebell.schemas.base import PageQuery
from duebell.schemas.status import Finding

COUNTED_UP_TO = 1000

# Two of EventBridge's ticks can be almost two minutes apart.
_SILENT_AFTER = 3 * MINUTE
_STUCK_AFTER = MINUTE
_STUCK_HANDLER_SHOWN_FOR = 5 * MINUTE
_SAMPLE = PageQuery(limit=100)
_COUNTED = (Lane.SCHEDULED, Lane.ACTIVE, Lane.WAITING, Lane.DEAD, Lane.UNREADABLE)


class Code(StrEnum):
    SWEEPER_SILENT = "sweeper_silent"
    SWEEPER_BEHIND = "sweeper_behind"
    JOBS_NOT_STARTING = "jobs_not_starting"
    QUEUE_PAUSED = "queue_paused"
    NO_WORKER = "no_worker"
    HANDLER_STUCK = "handler_stuck"
    APP_NOT_LOADED = "app_not_loaded"
    SCHEDULE_OVERDUE = "schedule_overdue"
    SCHEDULE_BROKEN = "schedule_broken"
    SCHEDULE_FAILING = "schedule_failing"
    SCHEDULE_LATE = "schedule_late"
    SCHEDULE_SLOW = "schedule_slow"
    ROWS_UNREADABLE = "rows_unreadable"


@dataclass(frozen=True)
class StatusCheck:
    now: Instant
    problems: list[Finding]
    heartbeat: SweepHeartbeat | None
    oldest_overdue: Duration
    counts: dict[str, int]
    pauses: dict[str, QueuePause]
    workers: list[Worker]
    """Only the workers that are alive."""


def _finding(code: Code, subject: str | None, message: str) -> Finding:
    return Finding(code=code, subject=subject, message=message)


def check(ctx: Context) -> StatusCheck:
    now = ctx.clock.now()
    heartbeat = read(ctx, lambda tx: tx.get(SweepHeartbeat, SWEEP_HEARTBEAT_ID))
    pauses, workers, overdue = read_pauses(ctx), live_workers(ctx), oldest_overdue(ctx)
    counts = {
        lane.value: len(ctx.store.page(Index.LANE, [Range(lane)], limit=COUNTED_UP_TO))
        for lane in _COUNTED
    }
    problems = [
        *_check_sweeper(heartbeat, overdue, now),
        *_check_consumers(ctx, now),
        *_check_queues(ctx, pauses, workers),
        *_check_workers(workers, now),
        *_check_schedules(ctx, now),
    ]
    if unreadable := counts.pop(Lane.UNREADABLE):
        message = f"{unreadable} damaged rows were set aside; the sweeper's log names them."
        problems.append(_finding(Code.ROWS_UNREADABLE, None, message))
    return StatusCheck(now, problems, heartbeat, overdue, counts, pauses, workers)


def read_pauses(ctx: Context) -> dict[str, QueuePause]:
    found = read(ctx, lambda tx: tx.get_all(QueuePause, ctx.queues))
    return {
        name: pause or QueuePause(id=name) for name, pause in zip(ctx.queues, found, strict=True)
    }


def live_workers(ctx: Context) -> list[Worker]:
    now = ctx.clock.now()
    return [w for w in list_workers(ctx, PageQuery(limit=COUNTED_UP_TO)).items if w.is_alive(now)]


def queues_without_worker(ctx: Context, workers: Sequence[Worker]) -> list[str]:
    served = {queue for worker in workers for queue in worker.queues}
    return [name for name, queue in ctx.queues.items() if queue.worker and name not in served]


def oldest_overdue(ctx: Context) -> Duration:
    """How long the row that a sweep should have reached first has been waiting."""
    now = ctx.clock.now()
    ranges = [Range(lane, 0, now) for lane in (Lane.SCHEDULED, *WAKE_LANES)]
    return sum(now - entry.at for entry in ctx.store.page(Index.LANE, ranges, limit=1))


def oldest_unstarted(ctx: Context) -> dict[str, Instant]:
    """For each queue, when the oldest of a sample of its queued jobs fell due."""
    # Stuck jobs are at the front of the lane, or at its back once a rescue has moved their wake
    # time, so sample both ends.
    lane = [Range(Lane.ACTIVE)]
    jobs = list_records(ctx, Job, Index.LANE, lane, _SAMPLE).items
    if len(jobs) == _SAMPLE.limit:
        jobs += list_records(ctx, Job, Index.LANE, lane, _SAMPLE, descending=True).items
    oldest: dict[str, Instant] = {}
    for job in jobs:
        if job.state is State.QUEUED:
            due = max(job.run_at, job.created_at)
            oldest[job.spec.queue] = min(due, oldest.get(job.spec.queue, due))
    return oldest


def unhealthy_schedules(ctx: Context, limit: int) -> list[Schedule]:
    ranges = [Range(UNHEALTHY_SCHEDULES)]
    return list_records(ctx, Schedule, Index.GROUP, ranges, PageQuery(limit=limit)).items


def _check_sweeper(
    heartbeat: SweepHeartbeat | None, overdue: Duration, now: Instant
) -> Iterator[Finding]:
    consequence = "Until it runs, later jobs are not dispatched and lost ones are not rescued."
    if heartbeat is None:
        message = f"The sweeper has not run yet; a new deployment takes a minute. {consequence}"
        yield _finding(Code.SWEEPER_SILENT, None, message)
    elif now - heartbeat.swept_at > _SILENT_AFTER:
        message = (
            f"The sweeper has been silent for {_about(now - heartbeat.swept_at)}. {consequence}"
        )
        yield _finding(Code.SWEEPER_SILENT, None, message)
    elif overdue > _SILENT_AFTER:
        message = f"The sweeper is behind: a row has been due for {_about(overdue)}."
        yield _finding(Code.SWEEPER_BEHIND, None, message)


def _check_consumers(ctx: Context, now: Instant) -> Iterator[Finding]:
    for queue, due in oldest_unstarted(ctx).items():
        if now - due > _STUCK_AFTER:
            message = (
                f"The consumer of queue {queue} is not starting jobs: one has been due for "
                f"{_about(now - due)}. It is down, or it has a backlog."
            )
            yield _finding(Code.JOBS_NOT_STARTING, queue, message)


def _check_queues(
    ctx: Context, pauses: dict[str, QueuePause], workers: Sequence[Worker]
) -> Iterator[Finding]:
    for name, pause in pauses.items():
        if pause.paused_at is not None:
            since = format_time(pause.paused_at - pause.paused_at % SECOND)
            message = f"Queue {name} has been paused since {since}. {pause.note or ''}"
            yield _finding(Code.QUEUE_PAUSED, name, message.strip())
    for name in queues_without_worker(ctx, workers):
        yield _finding(Code.NO_WORKER, name, f"Queue {name} has no live worker.")


def _check_workers(workers: Sequence[Worker], now: Instant) -> Iterator[Finding]:
    for worker in workers:
        if worker.stuck_at is not None and now - worker.stuck_at < _STUCK_HANDLER_SHOWN_FOR:
            message = (
                f"A handler of task {worker.stuck_task} on {worker.name} would not stop at its "
                f"timeout, {_about(max(now - worker.stuck_at, 0))} ago. It keeps its slot until "
                "its process is killed, so give blocking calls a timeout of their own."
            )
            yield _finding(Code.HANDLER_STUCK, worker.name, message)
        if worker.app_error is not None:
            message = f"{worker.name} cannot load its app: {worker.app_error}"
            yield _finding(Code.APP_NOT_LOADED, worker.name, message)


def _check_schedules(ctx: Context, now: Instant) -> Iterator[Finding]:
    soon = [Range(Lane.SCHEDULES, 0, now + MINUTE)]
    for schedule in list_records(ctx, Schedule, Index.LANE, soon, _SAMPLE).items:
        if schedule.is_overdue(now):
            message = (
                f"Schedule {schedule.id} is overdue by {_about(now - (schedule.cursor or 0))}."
            )
            yield _finding(Code.SCHEDULE_OVERDUE, schedule.id, message)
    for schedule in unhealthy_schedules(ctx, _SAMPLE.limit):
        for code, problem in _schedule_problems(schedule):
            yield _finding(code, schedule.id, f"Schedule {schedule.id} {problem}")


def _schedule_problems(schedule: Schedule) -> Iterator[tuple[Code, str]]:
    if schedule.state is ScheduleState.BROKEN:
        yield Code.SCHEDULE_BROKEN, f"is broken: {schedule.detail}"
    if schedule.is_failing:
        paused = ", and is paused" if schedule.state is ScheduleState.PAUSED else ""
        yield (
            Code.SCHEDULE_FAILING,
            f"has failed {schedule.consecutive_failures} times in a row{paused}.",
        )
    if schedule.late_for is not None:
        yield Code.SCHEDULE_LATE, f"has had no success for {format_time(schedule.late_for)}."
    if schedule.is_slow:
        yield Code.SCHEDULE_SLOW, "took over 80% of the time between its runs."


def _about(duration: Duration) -> str:
    return format_duration(duration - duration % (MINUTE if duration > 5 * MINUTE else SECOND))


def list_workers(ctx: Context, query: PageQuery) -> Page[Worker]:
    return list_records(ctx, Worker, Index.LANE, [Range(Lane.WORKERS)], query, descending=True)
