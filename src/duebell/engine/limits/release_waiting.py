"""Let jobs out of a limit's line: only as many as there is room for, so each waits once."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from duebell.backends.store import Index, Range
from duebell.base.errors import Unavailable
from duebell.base.time import SECOND
from duebell.engine.context import Context
from duebell.engine.cursors import id_of
from duebell.engine.jobs.save import file_job
from duebell.engine.limits.slots import MOST_INVITED, file_limit
from duebell.engine.timeouts import RESCUE_AFTER
from duebell.engine.transactions.apply import apply_one
from duebell.engine.transactions.commit import read
from duebell.engine.transactions.transaction import Tx
from duebell.model import job_transitions
from duebell.model.job import Hold, Job, line_of_limit
from duebell.model.limit import Limit
from duebell.model.record import Message

# A transaction may hold 4 MB, and a row can reach 330 KB.
_INVITED_PER_WRITE = 11
# Room kept for a job that is cancelled, or stuck in a backlog, is lost for this long.
_INVITATION = 30 * SECOND


def admit(ctx: Context, message: Message) -> None:
    limit = read(ctx, lambda tx: tx.get(Limit, message.id))
    if limit is None or limit.ticket != message.ticket:
        return
    # A lagging index still lists the jobs that have just been let out.
    most = _INVITED_PER_WRITE + len(limit.invited) + len(limit.holders)
    line = ctx.store.page(Index.LINE, [Range(line_of_limit(limit.id))], limit=most)
    apply_one(ctx, partial(_invite, message, [id_of(entry) for entry in line], len(line) == most))


def wake_limit(key: str, tx: Tx) -> Limit | None:
    limit = tx.get(Limit, key)
    if limit is None or limit.wake_at is None or limit.wake_at > tx.now:
        return None
    wake_at = max(limit.due or 0, tx.now) + RESCUE_AFTER
    return file_limit(tx, replace(limit, dispatches=limit.dispatches + 1, wake_at=wake_at))


def _invite(message: Message, ids: Sequence[str], more: bool, tx: Tx) -> None:
    limit = tx.get(Limit, message.id)
    if limit is None or limit.ticket != message.ticket:
        return
    tx.prefetch(map(Job.key_of, (*ids, *limit.holders)))
    # A slot is freed with its lease. This covers a row that was deleted or damaged instead.
    holders = frozenset(id for id in limit.holders if (job := _sound(tx, id)) and job.lease)
    limit = replace(limit, holders=holders, invited=limit.guests(tx.now), due=None, dispatches=0)
    waiting = [job for id in ids if (job := _sound(tx, id)) and job.hold is Hold.LIMIT]
    invited = 0
    for job in waiting:
        limit = replace(limit, terms=job.spec.limit or limit.terms)
        full = invited == _INVITED_PER_WRITE or len(limit.invited) >= MOST_INVITED
        if full or limit.room(limit.terms, tx.now) <= 0:
            break
        file_job(tx, replace(job_transitions.release(job, tx.now), invited=True))
        limit = replace(limit, invited=limit.invited | {job.id: tx.now + _INVITATION})
        invited += 1
    has_line = invited < len(waiting) or (more and invited > 0)
    watch_until = limit.watch_until if limit.watch_until > tx.now or has_line else 0
    if more and not waiting:
        # All that the index shows is stale, and there may be more behind it.
        watch_until = tx.now + SECOND
    file_limit(tx, replace(limit, has_line=has_line, watch_until=watch_until))


def _sound(tx: Tx, id: str) -> Job | None:
    try:
        return tx.get(Job, id)
    except Unavailable:
        return None
