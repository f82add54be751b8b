"""Do what follows from a job's end. The row keeps a wake time until all of it is done."""

import logging
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from duebell.base import jsontext
from duebell.base.errors import Unavailable
from duebell.engine import payloads
from duebell.engine.chains import propagate
from duebell.engine.context import Context
from duebell.engine.jobs.save import file_job
from duebell.engine.schedules.run_finished import report_end
from duebell.engine.transactions.commit import commit, known, read
from duebell.engine.transactions.transaction import Tx
from duebell.model.envelope import dead_letter_view
from duebell.model.job import Duty, Job
from duebell.model.record import DEAD_LETTER_QUEUE, Record
from duebell.model.schedule import Schedule

_DUTIES = {
    Duty.FOLLOW_UP: propagate.create_follow_ups,
    Duty.CANCEL_LINKED: propagate.cancel_linked,
    Duty.TELL_PARENT: propagate.tell_parent,
    Duty.TELL_SCHEDULE: report_end,
}

log = logging.getLogger("duebell")


def settle(ctx: Context, records: Iterable[Record]) -> None:
    """One duty of each job at a time. What fails here is taken up by a later sweep."""
    while owing := _owing(records):
        ready = [job for job in owing if job.owed[0] is not Duty.DEAD_LETTER or _copy(ctx, job)]
        changes = [partial(_discharge, job) for job in ready]
        done = commit(ctx, changes, known(ready), read_first=_schedules_to_tell(ready))
        for job, result in zip(ready, done.results, strict=True):
            if isinstance(result, Exception):
                log.warning("Job %s is not settled yet: %r", job.id, result)
        records = done.saved


def _owing(records: Iterable[Record]) -> list[Job]:
    latest = {record.id: record for record in records if isinstance(record, Job)}
    return [job for job in latest.values() if job.owed]


def _schedules_to_tell(jobs: Iterable[Job]) -> list[str]:
    origins = (job.origin for job in jobs if job.owed[0] is Duty.TELL_SCHEDULE)
    return [Schedule.key_of(origin.schedule_id) for origin in origins if origin]


def _copy(ctx: Context, job: Job) -> bool:
    try:
        payload = read(ctx, lambda tx: payloads.load(tx, job.spec)) or jsontext.NULL
        if ctx.outbox:
            letter = jsontext.dump(dead_letter_view(job, payload))
            ctx.outbox.send(DEAD_LETTER_QUEUE, letter.decode())
    except Unavailable as error:
        log.warning("Job %s has not reached the dead-letter queue yet: %s", job.id, error)
        return False
    return True


def _discharge(owing: Job, tx: Tx) -> None:
    job = tx.get(Job, owing.id)
    if job is None or job.ticket != owing.ticket or job.owed[:1] != owing.owed[:1]:
        return
    done = file_job(tx, replace(job, owed=job.owed[1:]))
    if effect := _DUTIES.get(job.owed[0]):
        # In the same write, so that it happens exactly once.
        effect(tx, done)


def settle_first(ctx: Context, id: str) -> None:
    if job := read(ctx, lambda tx: tx.find(Job, id)):
        settle(ctx, [job])
