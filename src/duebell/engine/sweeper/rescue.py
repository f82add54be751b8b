"""What a job needs when its wake time has come."""

from functools import partial

from msgspec.structs import replace

from duebell.backends.store import Entry, Index, Range
from duebell.engine.chains.propagate import review
from duebell.engine.context import Context
from duebell.engine.cursors import id_of
from duebell.engine.jobs.save import save_job
from duebell.engine.limits.slots import join_wait_list
from duebell.engine.queues.pause import is_paused
from duebell.engine.schedules.run_finished import recheck_waiting_run
from duebell.engine.timeouts import RESCUE_AFTER
from duebell.engine.transactions.apply import apply
from duebell.engine.transactions.transaction import Tx
from duebell.model import job_transitions
from duebell.model.group import Group
from duebell.model.job import Hold, Job, State
from duebell.model.limit import LimitState
from duebell.model.queue import QueuePause
from duebell.model.record import Lane, Message, Record
from duebell.model.schedule import Schedule

_PAGE = 1000
_PUBLISHED: dict[str, type[Record]] = {
    kind.kind: kind for kind in (Job, Schedule, LimitState, Group, QueuePause)
}


def wake_job(id: str, tx: Tx) -> Job | None:
    """None if the job needs nothing, as the index that named it lags or another sweep was first."""
    job = tx.get(Job, id)
    if job is None:
        return None
    if job.state is State.SCHEDULED:
        return save_job(tx, job) if job.run_at <= tx.now + tx.ctx.lookahead else None
    if job.wake_at is None or job.wake_at > tx.now:
        return None
    return save_job(tx, _rescue(job, tx))


def _rescue(job: Job, tx: Tx) -> Job:
    if job.lease is not None:
        if job.lease.until > tx.now:
            return replace(job, wake_at=job.lease.until)
        return job_transitions.lose_lease(job, job.lease, tx.now)
    if job.hold is not None:
        return job_transitions.expired(job, tx.now) or _recheck(job, tx)
    if job.state is State.QUEUED:
        return job_transitions.expired(job, tx.now) or job_transitions.dispatch(job, tx.now)
    # It has ended and is not settled. Filing it moves its wake time and has it settled.
    return job


def _recheck(job: Job, tx: Tx) -> Job:
    if job.hold is Hold.EARLIER_RUN:
        job = recheck_waiting_run(tx, job)
    elif job.hold is Hold.PREREQUISITES:
        job = review(tx, job)
    elif job.hold is Hold.QUEUE_PAUSED:
        job = job if is_paused(tx, job.spec.queue) else job_transitions.release(job, tx.now)
    elif job.spec.limit:
        join_wait_list(tx, job, job.spec.limit)
    return job_transitions.hold(job, job.hold, tx.now) if job.hold else job


def recover(ctx: Context) -> None:
    """After a restart of the only process: every message is gone and every attempt has stopped."""
    position: Entry | None = None
    horizon = ctx.clock.now() + ctx.lookahead + RESCUE_AFTER
    published = [
        Range(Lane.ACTIVE),
        *(Range(lane, 0, horizon) for lane in (Lane.SCHEDULES, Lane.HOUSEKEEPING)),
    ]
    while entries := ctx.store.page(Index.LANE, published, limit=_PAGE, after=position):
        results = apply(ctx, [partial(_recover_row, entry) for entry in entries])
        ctx.queue.publish([m for m in results if isinstance(m, Message)], ctx.clock.now())
        position = entries[-1]


def _recover_row(entry: Entry, tx: Tx) -> Message | None:
    record = tx.get(_PUBLISHED[entry.key.partition("#")[0]], id_of(entry))
    if isinstance(record, Job) and record.lease is not None:
        save_job(tx, job_transitions.lose_lease(record, record.lease, tx.now))
        return None
    return None if record is None else record.message()
