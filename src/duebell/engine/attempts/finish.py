"""Record how an attempt ended, under its lease."""

from msgspec.structs import replace

from duebell.base.time import Duration, Instant
from duebell.engine.context import Context
from duebell.engine.groups.cancel_check import group_cancelled
from duebell.engine.jobs.save import save_job
from duebell.engine.transactions.commit import commit
from duebell.engine.transactions.transaction import Tx
from duebell.model import job_transitions
from duebell.model.attempts.report import Report
from duebell.model.attempts.work import Work
from duebell.model.job import Job


def finish(work: Work, report: Report | None, tx: Tx) -> None:
    """Record the outcome, unless the attempt has lost its lease.

    No report means that the handler was never called, so the attempt is not counted.
    """
    job = leased_job(work, tx)
    if job is None:
        return
    if report is None:
        save_job(tx, job_transitions.hand_back(job, tx.now))
    else:
        save_job(tx, job_transitions.conclude(job, work.lease.retry, report, tx.now))


def renew(work: Work, length: Duration, tx: Tx) -> Instant | None:
    """Extend the lease and return its new end, or None if the attempt has lost it."""
    job = leased_job(work, tx)
    if job is None:
        return None
    save_job(tx, replace(job, lease=replace(work.lease, until=tx.now + length)))
    return tx.now + length


def read_should_stop(ctx: Context, work: Work) -> bool:
    """Whether the job was cancelled, or the attempt has lost its lease. False in an outage."""

    def query(tx: Tx) -> bool:
        job = leased_job(work, tx)
        return job is None or job.cancel_requested or group_cancelled(tx, job)

    return commit(ctx, [query]).results[0] is True


def leased_job(work: Work, tx: Tx) -> Job | None:
    job = tx.get(Job, work.job.id)
    return job if job and job.lease and job.lease.id == work.lease.id else None
