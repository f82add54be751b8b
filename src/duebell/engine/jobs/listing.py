"""List jobs. Each list reads one index, and a bounded number of rows."""

from collections.abc import Set

from duebell.backends.store import END_OF_TIME, Index, Range
from duebell.base.time import to_instant
from duebell.engine.context import Context
from duebell.engine.pagination import Page, list_records
from duebell.model.job import FINISHED, LANES, Job, State, runs_of
from duebell.model.record import WAKE_LANES, Lane
from duebell.schemas.base import PageQuery
from duebell.schemas.jobs import JobFilter, JobQuery


def list_jobs(ctx: Context, query: JobQuery) -> Page[Job]:
    upcoming = query.state not in (None, *FINISHED) and query.schedule_id is None
    descending = query.order == "desc" if query.order else not upcoming
    states = set(State) if query.state is None else {query.state}
    return find_jobs(ctx, query, states, query, descending=descending)


def find_jobs(
    ctx: Context, where: JobFilter, states: Set[State], page: PageQuery, *, descending: bool
) -> Page[Job]:
    since = max(to_instant(where.since), 0) if where.since else 0
    until = to_instant(where.until) if where.until else END_OF_TIME

    def matches(job: Job) -> bool:
        return (
            job.state in states
            and where.task in (None, job.spec.task)
            and where.queue in (None, job.spec.queue)
            and where.group in (None, job.spec.group)
            and where.reason in (None, job.reason)
            and since <= job.listed_at <= until
            and (where.error is None or where.error in job.failure_text)
            and (where.error_group is None or where.error_group == job.error_group)
        )

    if where.schedule_id is not None:
        index, ranges = Index.OWNER, [Range(runs_of(where.schedule_id))]
    elif where.group is not None:
        index, ranges = Index.GROUP, [Range(where.group)]
    else:
        lanes = sorted({LANES[state] for state in states} | {Lane.AFTER_COMMIT})
        # Lanes sorted by wake time cannot be narrowed by due time, so they are read whole.
        index = Index.LANE
        ranges = [Range(x) if x in WAKE_LANES else Range(x, since, until) for x in lanes]
    return list_records(ctx, Job, index, ranges, page, matches, descending=descending)
