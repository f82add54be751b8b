"""Pause and resume a queue. Jobs due meanwhile join a wait list, and spend no attempts."""

from functools import partial

from msgspec.structs import replace

from duebell.backends.store import Index, Range
from duebell.base.errors import NotFound, is_transient
from duebell.base.text import quoted
from duebell.base.time import SECOND, Instant
from duebell.engine.context import Context
from duebell.engine.cursors import id_of
from duebell.engine.jobs.save import save_job
from duebell.engine.timeouts import INDEX_LAG, RESCUE_AFTER
from duebell.engine.transactions.apply import apply, apply_one
from duebell.engine.transactions.commit import read
from duebell.engine.transactions.transaction import Tx
from duebell.model import job_transitions
from duebell.model.job import Hold, Job, wait_list_of_queue
from duebell.model.job_spec import DEFAULT_QUEUE
from duebell.model.queue import QueuePause
from duebell.model.record import Message

_RELEASED_AT_ONCE = 250


def set_paused(ctx: Context, queue: str, paused: bool, note: str | None = None) -> QueuePause:
    # Webhooks count as jobs of the default queue, even where no consumer has that name.
    if queue not in (*ctx.queues, DEFAULT_QUEUE):
        raise NotFound(f"name: there is no queue {quoted(queue)}")

    def change(tx: Tx) -> QueuePause:
        pause = tx.get(QueuePause, queue) or QueuePause(id=queue)
        if paused:
            since = pause.paused_at or tx.now
            return tx.save(QueuePause(id=queue, paused_at=since, note=note or pause.note))
        if pause.paused_at is None:
            return pause
        return _look_again(tx, QueuePause(id=queue, watch_until=tx.now + INDEX_LAG), tx.now)

    return apply_one(ctx, change)


def is_paused(tx: Tx, queue: str) -> bool:
    pause = tx.get(QueuePause, queue)
    return pause is not None and pause.paused_at is not None


def release_paused_jobs(ctx: Context, message: Message) -> None:
    """Release a page of a resumed queue's wait list, and set a timer if there may be more."""
    pause = read(ctx, lambda tx: tx.get(QueuePause, message.id))
    if pause is None or pause.ticket != message.ticket:
        return
    wait_list = ctx.store.page(
        Index.WAIT_LIST, [Range(wait_list_of_queue(pause.id))], limit=_RELEASED_AT_ONCE
    )
    results = apply(ctx, [partial(_release, id_of(entry)) for entry in wait_list])
    unfinished = True in results or any(map(is_transient, results))

    def note_progress(tx: Tx) -> None:
        if tx.get(QueuePause, pause.id) != pause:
            return
        if unfinished:
            due = tx.now if True in results else tx.now + SECOND
            _look_again(tx, replace(pause, watch_until=tx.now + INDEX_LAG), due)
        elif tx.now < pause.watch_until:
            _look_again(tx, pause, tx.now + SECOND)
        else:
            tx.save(QueuePause(id=pause.id))

    apply_one(ctx, note_progress)


def wake_pause(pause: QueuePause, tx: Tx) -> QueuePause:
    return _look_again(tx, pause, tx.now)


def _look_again(tx: Tx, pause: QueuePause, due: Instant) -> QueuePause:
    return tx.save(replace(pause, due=due, ticket=tx.ctx.token(), wake_at=due + RESCUE_AFTER))


def _release(id: str, tx: Tx) -> bool:
    job = tx.get(Job, id)
    if job is None or job.hold is not Hold.QUEUE_PAUSED:
        return False
    save_job(tx, job_transitions.release(job, tx.now))
    return True
