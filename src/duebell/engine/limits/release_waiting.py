"""Release jobs from a limit's wait list: only as many as fit, so that each waits only once."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from duebell.backends.store import Index, Range
from duebell.base.errors import Unavailable
from duebell.base.time import SECOND
from duebell.engine.context import Context
from duebell.engine.cursors import id_of
from duebell.engine.jobs.save import save_job
from duebell.engine.limits.slots import MOST_RESERVED, save_limit
from duebell.engine.timeouts import RESCUE_AFTER
from duebell.engine.transactions.apply import apply_one
from duebell.engine.transactions.commit import read
from duebell.engine.transactions.transaction import Tx
from duebell.model import job_transitions
from duebell.model.job import Hold, Job, wait_list_of_limit
from duebell.model.limit import LimitState
from duebell.model.record import Message

# A transaction may hold 4 MB, and a row can reach 330 KB.
_RELEASED_PER_WRITE = 11
# How long a slot is reserved for a released job. If that job is cancelled, or stuck in a backlog,
# the slot goes unused for this long.
_RESERVATION = 30 * SECOND


def release_waiting(ctx: Context, message: Message) -> None:
    limit = read(ctx, lambda tx: tx.get(LimitState, message.id))
    if limit is None or limit.ticket != message.ticket:
        return
    # A lagging index still lists jobs that were just released, so read enough to get past them.
    most = _RELEASED_PER_WRITE + len(limit.reserved) + len(limit.holders)
    wait_list = ctx.store.page(Index.WAIT_LIST, [Range(wait_list_of_limit(limit.id))], limit=most)
    apply_one(
        ctx,
        partial(_release, message, [id_of(entry) for entry in wait_list], len(wait_list) == most),
    )


def wake_limit(limit: LimitState, tx: Tx) -> LimitState:
    wake_at = max(limit.due or 0, tx.now) + RESCUE_AFTER
    return save_limit(tx, replace(limit, dispatches=limit.dispatches + 1, wake_at=wake_at))


def _release(message: Message, ids: Sequence[str], more: bool, tx: Tx) -> None:
    limit = tx.get(LimitState, message.id)
    if limit is None or limit.ticket != message.ticket:
        return
    tx.prefetch(map(Job.key_of, (*ids, *limit.holders)))
    # A slot is normally freed when its lease ends. This frees those of deleted or damaged jobs.
    holders = frozenset(id for id in limit.holders if (job := _readable_job(tx, id)) and job.lease)
    limit = replace(
        limit, holders=holders, reserved=limit.reservations(tx.now), due=None, dispatches=0
    )
    waiting = [job for id in ids if (job := _readable_job(tx, id)) and job.hold is Hold.LIMIT]
    released = 0
    for job in waiting:
        limit = replace(limit, spec=job.spec.limit or limit.spec)
        full = released == _RELEASED_PER_WRITE or len(limit.reserved) >= MOST_RESERVED
        if full or limit.room(limit.spec, tx.now) <= 0:
            break
        save_job(tx, replace(job_transitions.release(job, tx.now), released=True))
        limit = replace(limit, reserved=limit.reserved | {job.id: tx.now + _RESERVATION})
        released += 1
    has_waiting = released < len(waiting) or (more and released > 0)
    watch_until = limit.watch_until if limit.watch_until > tx.now or has_waiting else 0
    if more and not waiting:
        # Every entry that we read was stale, but waiting jobs may lie behind them. Look again.
        watch_until = tx.now + SECOND
    save_limit(tx, replace(limit, has_waiting=has_waiting, watch_until=watch_until))


def _readable_job(tx: Tx, id: str) -> Job | None:
    try:
        return tx.get(Job, id)
    except Unavailable:
        return None
