"""Lists. Each reads one index, and no more than a bounded number of rows."""

import logging
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from typing import Generic, TypeVar

from msgspec import Raw

from duebell.backends.codec import decode_row
from duebell.backends.store import END_OF_TIME, Entry, Index, Range, Row
from duebell.base import bounds
from duebell.base.errors import Unavailable
from duebell.base.time import to_instant
from duebell.engine import payloads
from duebell.engine.context import Context
from duebell.engine.cursors import read_cursor, write_cursor
from duebell.engine.transactions.commit import read
from duebell.engine.transactions.transaction import Tx
from duebell.model.job import FINISHED, LANES, Job, State, runs_of
from duebell.model.record import WAKE_LANES, Lane, Record
from duebell.model.requests import JobFilter, JobQuery, PageQuery

R = TypeVar("R", bound=Record)

log = logging.getLogger("duebell")

_SMALLEST_READ = 200


@dataclass(frozen=True)
class Page(Generic[R]):
    items: list[R]
    cursor: str | None
    """A page may be short, or empty, and still have one."""


def get_job(ctx: Context, id: str) -> tuple[Job, Raw | None]:
    def query(tx: Tx) -> tuple[Job, Raw | None]:
        job = tx.require(Job, id)
        return job, payloads.load(tx, job.spec)

    return read(ctx, query)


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
            and (where.error is None or where.error in job.complaint)
            and (where.error_group is None or where.error_group == job.error_group)
        )

    if where.schedule_id is not None:
        index, ranges = Index.OWNER, [Range(runs_of(where.schedule_id))]
    elif where.group is not None:
        index, ranges = Index.GROUP, [Range(where.group)]
    else:
        lanes = sorted({LANES[state] for state in states} | {Lane.SETTLING})
        # A wake time says nothing of when a job is due, so those lanes are read whole.
        index = Index.LANE
        ranges = [Range(x) if x in WAKE_LANES else Range(x, since, until) for x in lanes]
    return list_records(ctx, Job, index, ranges, page, matches, descending=descending)


def list_records(
    ctx: Context,
    kind: type[R],
    index: Index,
    ranges: Sequence[Range],
    query: PageQuery,
    matches: Callable[[R], bool] = lambda record: True,
    *,
    descending: bool = False,
    window: tuple[Entry | None, Entry | None] = (None, None),
) -> Page[R]:
    """`window` bounds an ascending list more finely than by time."""
    start, stop = window
    items: dict[str, R] = {}
    position = read_cursor(query.cursor) or start
    size = rows_read = 0
    # One more than the page holds tells whether another follows.
    step = query.limit + 1
    while rows_read < bounds.ROWS_READ_PER_LIST:
        entries = ctx.store.page(index, ranges, limit=step, after=position, descending=descending)
        entries = [entry for entry in entries if stop is None or entry < stop]
        rows = ctx.store.get_many([entry.key for entry in entries])
        for entry in entries:
            row = rows.get(entry.key)
            record = row and _decode(ctx, row, kind)
            if row and record and _is_in(record, index, ranges) and matches(record):
                if position and (len(items) == query.limit or size > bounds.PAGE_BYTES):
                    return Page(list(items.values()), write_cursor(position))
                items[entry.key] = record
                size += len(row.body.encode())
            position = entry
        if len(entries) < step:
            return Page(list(items.values()), None)
        rows_read += step
        step = min(max(step, _SMALLEST_READ), bounds.ROWS_READ_PER_LIST - rows_read)
    return Page(list(items.values()), position and write_cursor(position))


def _is_in(record: Record, index: Index, ranges: Sequence[Range]) -> bool:
    """A lagging index may still list a row that has left."""
    place = getattr(record.places(), index)
    return place is not None and any(place[0] == part.partition for part in ranges)


def _decode(ctx: Context, row: Row, kind: type[R]) -> R | None:
    if row.kept_until is not None and row.kept_until <= ctx.clock.now():
        return None
    try:
        return decode_row(row, kind)
    except Unavailable as error:
        log.warning("A list left out a row: %s", error)
        return None
