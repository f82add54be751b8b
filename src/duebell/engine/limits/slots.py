"""Take and free a limit's slots, in the same write as the job that uses them."""

from msgspec.structs import replace

from duebell.base.time import DAY, MINUTE, SECOND, Instant
from duebell.engine.timeouts import INDEX_LAG, RESCUE_AFTER
from duebell.engine.transactions.transaction import Tx
from duebell.model.job import Job
from duebell.model.job_spec import LimitTerms
from duebell.model.limit import Limit

MOST_INVITED = 100

_READ_LINE_EVERY = SECOND
_CHECK_HOLDERS_EVERY = 5 * MINUTE


def take_slot(tx: Tx, job: Job, terms: LimitTerms) -> bool:
    """If there is none, the caller must put the job in line."""
    limit = _limit_of(tx, terms)
    if job.id in limit.guests(tx.now):
        allowed = limit.free(terms, tx.now) > 0
    else:
        # A job whose invitation ran out in a backlog has waited its turn already.
        its_turn = job.invited or not limit.has_line
        allowed = its_turn and limit.room(terms, tx.now) > 0
    if allowed:
        file_limit(tx, limit.with_start(job.id, terms, tx.now))
    else:
        join_line(tx, job, terms)
    return allowed


def join_line(tx: Tx, job: Job, terms: LimitTerms) -> None:
    limit = _limit_of(tx, terms)
    # The line is sure to be read again, so in a burst most jobs need not write the limit's row.
    watched = limit.has_line and limit.watch_until >= tx.now + INDEX_LAG
    if watched and job.id not in limit.invited:
        return
    invited = {id: until for id, until in limit.invited.items() if id != job.id}
    file_limit(
        tx,
        replace(
            limit,
            terms=limit.terms if limit.has_line else terms,
            invited=invited,
            has_line=True,
            watch_until=tx.now + 2 * INDEX_LAG,
        ),
    )


def free_slot(tx: Tx, job: Job, terms: LimitTerms) -> None:
    limit = tx.get(Limit, terms.key) if terms.concurrency is not None else None
    if limit is not None and job.id in limit.holders:
        file_limit(tx, replace(limit, holders=limit.holders - {job.id}))


def file_limit(tx: Tx, limit: Limit) -> Limit:
    """A limit with a line always has a wake time, as the jobs in line count on it."""
    due = _next_look(limit, tx.now)
    if due is not None and (limit.due is None or due < limit.due):
        limit = replace(limit, due=due, ticket=tx.ctx.token(), dispatches=0)
    if limit.due is None:
        idle = not limit.holders
        kept_until = tx.now + limit.longest_per + DAY if idle else None
        return tx.save(replace(limit, wake_at=None, kept_until=kept_until))
    due = limit.due
    if due > tx.now + tx.ctx.lookahead:
        limit = replace(limit, wake_at=due - tx.ctx.lookahead)
    elif not limit.dispatches:
        limit = replace(limit, dispatches=1, wake_at=max(due, tx.now) + RESCUE_AFTER)
    return tx.save(replace(limit, kept_until=None))


def _next_look(limit: Limit, now: Instant) -> Instant | None:
    if not limit.has_line:
        return now + _READ_LINE_EVERY if limit.watch_until else None
    if limit.room(limit.terms, now) > 0 and len(limit.guests(now)) < MOST_INVITED:
        return now
    return limit.next_opening(now) or now + _CHECK_HOLDERS_EVERY


def _limit_of(tx: Tx, terms: LimitTerms) -> Limit:
    return tx.get(Limit, terms.key) or Limit(id=terms.key, terms=terms)
