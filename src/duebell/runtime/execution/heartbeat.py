"""Tell the scheduler that this process is consuming."""

import logging
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import Event

from msgspec.structs import replace

from duebell.base.errors import Unavailable
from duebell.base.time import SECOND, Duration
from duebell.engine.context import Context
from duebell.engine.monitoring import workers
from duebell.model.worker import HEARTBEAT_EVERY, Worker
from duebell.runtime.execution.dispatcher import Dispatcher
from duebell.runtime.loops import looping
from duebell.sdk.app import App

log = logging.getLogger("duebell")

_TASKS_LISTED = 200


@contextmanager
def reporting(
    ctx: Context,
    app: App,
    dispatcher: Dispatcher,
    name: str | None = None,
    clock_offset: Callable[[], Duration | None] = lambda: None,
) -> Iterator[None]:
    queues: Sequence[str] = [queue for pool in dispatcher.pools for queue in pool.queues]
    worker = Worker(
        id=ctx.nonce(),
        name=name or f"{socket.gethostname()}:{os.getpid()}",
        queues=tuple(queue for queue in queues if queue in ctx.queues),
        tasks=tuple(sorted(app.tasks))[:_TASKS_LISTED],
        concurrency=sum(pool.slots for pool in dispatcher.pools if pool.queues[0] in ctx.queues),
        started_at=ctx.clock.now(),
    )
    stopping = Event()

    def report(stopped: bool) -> None:
        running = len(dispatcher.attempts.running)
        try:
            workers.report(
                ctx, replace(worker, running=running, stopped=stopped, clock_offset=clock_offset())
            )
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
