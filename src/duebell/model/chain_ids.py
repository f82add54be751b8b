"""How the jobs of a chain find each other: by ids that are derived, and so never doubled."""

from hashlib import blake2b

from duebell.model.job import Job, State
from duebell.model.job_spec import JobSpec

_ROOT_SHOWN = 150


def prerequisites(job: Job) -> dict[str, JobSpec]:
    return _name(job, "needs", job.spec.needs)


def is_prerequisite(job: Job) -> bool:
    return "~needs." in job.id


def follow_ups(job: Job) -> dict[str, JobSpec]:
    """Those that the job's end calls for."""
    if job.cancel_requested:
        return {}
    if job.state is State.SUCCEEDED:
        return _name(job, "then", job.spec.then)
    # A job that dies again after a replay has failed again.
    return (
        _name(job, "on_failure", job.spec.on_failure, job.replays)
        if job.state is State.DEAD
        else {}
    )


def _name(job: Job, link: str, specs: tuple[JobSpec, ...], round: int = 0) -> dict[str, JobSpec]:
    if not specs:
        return {}
    root = job.id.partition("~")[0][:_ROOT_SHOWN]
    # The idempotency key holds the creation nonce, so a reused id inherits nothing.
    digest = blake2b(f"{job.idempotency_key}/{round}".encode(), digest_size=8).hexdigest()
    return {f"{root}~{link}.{n}.{digest}": spec for n, spec in enumerate(specs)}
