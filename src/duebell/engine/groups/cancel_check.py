"""Tell whether a job's group was cancelled, by comparing the job's epoch with the group's."""

from duebell.engine.transactions.transaction import Tx
from duebell.model import job_transitions
from duebell.model.group import Group
from duebell.model.job import Job, Reason


def group_epoch(tx: Tx, name: str | None) -> int:
    group = None if name is None else tx.get(Group, name)
    return group.epoch if group else 0


def group_cancelled(tx: Tx, job: Job) -> bool:
    return group_epoch(tx, job.spec.group) > job.group_epoch


def cancel_with_group(job: Job, tx: Tx) -> Job:
    return job_transitions.cancel(job, tx.now, Reason.GROUP_CANCELLED, "Cancelled with its group.")
