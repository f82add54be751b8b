"""Replay a dead job, which is what `duebell jobs retry` does."""

from msgspec.structs import replace

from duebell.base.errors import Conflict
from duebell.engine.chains.propagate import check_prerequisites, parent_of, require_no_pending
from duebell.engine.context import Context
from duebell.engine.groups.cancel_check import group_epoch
from duebell.engine.jobs.save import save_job
from duebell.engine.transactions.after_commit import finish_pending
from duebell.engine.transactions.apply import apply_one
from duebell.engine.transactions.transaction import Tx
from duebell.model import job_transitions
from duebell.model.job import Job, Reason, State


def replay_job(tx: Tx, job: Job) -> Job:
    """Replay the job, its dead prerequisites, and the jobs that died because they needed it."""
    if job.state is not State.DEAD:
        raise Conflict(f"id: job {job.id} is {job.state}, and only a dead job can be replayed")
    replayed = _replay_downwards(tx, job)
    parent = parent_of(tx, job)
    while parent and parent.reason is Reason.PREREQUISITE_DEAD:
        needed = tx.get_all(Job, parent.prerequisites)
        if any(each is None or each.state is State.DEAD for each in needed):
            break
        parent = parent_of(tx, _revive(tx, parent))
    return replayed


def _replay_downwards(tx: Tx, job: Job) -> Job:
    for needed in tx.get_all(Job, job.prerequisites):
        if needed is not None and needed.state is State.DEAD:
            _replay_downwards(tx, needed)
    return _revive(tx, job)


def _revive(tx: Tx, job: Job) -> Job:
    require_no_pending(job)
    job = job_transitions.replay(replace(job, group_epoch=group_epoch(tx, job.spec.group)), tx.now)
    return save_job(tx, check_prerequisites(tx, job) if job.prerequisites else job)


def replay(ctx: Context, id: str) -> Job:
    finish_pending(ctx, id)
    return apply_one(ctx, lambda tx: replay_job(tx, tx.require(Job, id)))
