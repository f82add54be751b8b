"""Tell the scheduler that this process is consuming."""

import os
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import Event

from msgspec.structs import replace

from duebell.base.errors import Unavailable
from duebell.base.log import log
from duebell.base.time import HOUR, SECOND
from duebell.engine.context import Context
from duebell.engine.transactions.apply import apply_one
from duebell.model.worker import HEARTBEAT_EVERY, Worker
from duebell.runtime.execution.dispatcher import Dispatcher
from duebell.runtime.execution.receiver import Receiver
from duebell.runtime.loops import looping

_TASKS_LISTED = 200
_LISTED_FOR = 6 * HOUR


@contextmanager
def reporting(
    ctx: Context, dispatcher: Dispatcher, receiver: Receiver, tasks: Iterable[str], name: str | None
) -> Iterator[None]:
    queues = [queue for pool in dispatcher.pools for queue in pool.queues]
    worker = Worker(
        id=ctx.nonce(),
        name=name or f"{socket.gethostname()}:{os.getpid()}",
        queues=tuple(queue for queue in queues if queue in ctx.queues),
        tasks=tuple(sorted(tasks))[:_TASKS_LISTED],
        concurrency=sum(pool.slots for pool in dispatcher.pools if pool.queues[0] in ctx.queues),
        started_at=ctx.clock.now(),
    )
    stopping = Event()

    def report(stopped: bool) -> None:
        busy, offset = len(dispatcher.attempts.running), receiver.clock_offset
        try:
            save_heartbeat(ctx, replace(worker, running=busy, stopped=stopped, clock_offset=offset))
        except Unavailable as error:
            log.warning("This worker could not report itself: %s", error)

    def beat() -> None:
        if not stopping.wait(HEARTBEAT_EVERY / SECOND):
            report(stopped=False)

    report(stopped=False)
    try:
        with looping("heartbeat", beat, stopping.set):
            yield
    finally:
        report(stopped=True)


def save_heartbeat(ctx: Context, worker: Worker) -> None:
    now = ctx.clock.now()
    apply_one(ctx, lambda tx: tx.save(replace(worker, last_seen=now, kept_until=now + _LISTED_FOR)))
