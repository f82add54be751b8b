"""Pause and resume a queue. Its jobs wait in line as they fall due, and spend no attempts."""

from functools import partial

from msgspec.structs import replace

from duebell.backends.store import Index, Range
from duebell.base.errors import NotFound, is_passing
from duebell.base.text import quoted
from duebell.base.time import SECOND, Instant
from duebell.engine.context import Context
from duebell.engine.cursors import id_of
from duebell.engine.jobs.save import file_job
from duebell.engine.timeouts import INDEX_LAG, RESCUE_AFTER
from duebell.engine.transactions.apply import apply, apply_one
from duebell.engine.transactions.commit import read
from duebell.engine.transactions.transaction import Tx
from duebell.model import job_transitions
from duebell.model.job import Hold, Job, line_of_queue
from duebell.model.job_spec import DEFAULT_QUEUE
from duebell.model.queue_pause import Brake
from duebell.model.record import Message

_RELEASED_AT_ONCE = 250


def set_paused(ctx: Context, queue: str, paused: bool, note: str | None = None) -> Brake:
    # Webhooks count as jobs of the default queue, even where no consumer has that name.
    if queue not in (*ctx.queues, DEFAULT_QUEUE):
        raise NotFound(f"name: there is no queue {quoted(queue)}")

    def change(tx: Tx) -> Brake:
        brake = tx.get(Brake, queue) or Brake(id=queue)
        if paused:
            since = brake.paused_at or tx.now
            return tx.save(Brake(id=queue, paused_at=since, note=note or brake.note))
        if brake.paused_at is None:
            return brake
        return _look_again(tx, Brake(id=queue, watch_until=tx.now + INDEX_LAG), tx.now)

    return apply_one(ctx, change)


def is_paused(tx: Tx, queue: str) -> bool:
    brake = tx.get(Brake, queue)
    return brake is not None and brake.paused_at is not None


def release_line(ctx: Context, message: Message) -> None:
    brake = read(ctx, lambda tx: tx.get(Brake, message.id))
    if brake is None or brake.ticket != message.ticket:
        return
    line = ctx.store.page(Index.LINE, [Range(line_of_queue(brake.id))], limit=_RELEASED_AT_ONCE)
    results = apply(ctx, [partial(_release, id_of(entry)) for entry in line])
    unfinished = True in results or any(map(is_passing, results))

    def note_progress(tx: Tx) -> None:
        if tx.get(Brake, brake.id) != brake:
            return
        if unfinished:
            due = tx.now if True in results else tx.now + SECOND
            _look_again(tx, replace(brake, watch_until=tx.now + INDEX_LAG), due)
        elif tx.now < brake.watch_until:
            _look_again(tx, brake, tx.now + SECOND)
        else:
            tx.save(Brake(id=brake.id))

    apply_one(ctx, note_progress)


def wake_brake(queue: str, tx: Tx) -> Brake | None:
    brake = tx.get(Brake, queue)
    if brake is None or brake.wake_at is None or brake.wake_at > tx.now:
        return None
    return _look_again(tx, brake, tx.now)


def _look_again(tx: Tx, brake: Brake, due: Instant) -> Brake:
    return tx.save(replace(brake, due=due, ticket=tx.ctx.token(), wake_at=due + RESCUE_AFTER))


def _release(id: str, tx: Tx) -> bool:
    job = tx.get(Job, id)
    if job is None or job.hold is not Hold.QUEUE_PAUSED:
        return False
    file_job(tx, job_transitions.release(job, tx.now))
    return True
