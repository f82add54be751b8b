"""The whole scheduler in one process, on SQLite."""

import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from random import Random

from filelock import FileLock, Timeout

from duebell.backends.memory import MemoryQueue
from duebell.backends.sqlite import SqliteStore
from duebell.base import bounds
from duebell.base.errors import Conflict, Unavailable
from duebell.base.time import MINUTE, SECOND, Duration
from duebell.engine.attempts.consumer import ConsumerConfig
from duebell.engine.context import Context
from duebell.engine.sweeper import rescue, sweep, timer_messages
from duebell.model.queue import QueueInfo
from duebell.model.record import CONTROL_QUEUE, RELAY_QUEUE
from duebell.runtime.clock import SystemClock
from duebell.runtime.execution.dispatcher import LONGEST_WAIT, Dispatcher, Pool
from duebell.runtime.execution.heartbeat import reporting
from duebell.runtime.loops import looping
from duebell.runtime.submitter import DirectSubmitter
from duebell.runtime.sync_schedules import sync_declared
from duebell.runtime.telemetry.logs import log_change
from duebell.sdk.app import App
from duebell.sdk.submitter import bind
from duebell.targets.router import Relay
from duebell.targets.task import TaskTarget
from duebell.targets.webhook.address_policy import LOOPBACK, Network

log = logging.getLogger("duebell")

_DEFAULT_TIMEOUT = 5 * MINUTE
_TICK_EVERY = 5 * SECOND
_TRY_AGAIN_AFTER = SECOND
_CONTROL_BATCH = 200
_WEBHOOKS_AT_ONCE = 32
_PURGED_AT_ONCE = 500


@contextmanager
def open_context(path: Path) -> Iterator[Context]:
    """For a command that edits the file, whether or not a server has it open."""
    with closing(SqliteStore(path)) as store:
        yield _context(store, MemoryQueue(), {})


@contextmanager
def run_scheduler(
    path: Path,
    app: App,
    slots: Mapping[str, int],
    grace: Duration,
    owner: str | None,
    webhook_networks: Sequence[Network] = (),
) -> Iterator[Context]:
    """`slots` is each queue's concurrency. On the way out, attempts get `grace` to end."""
    with ExitStack() as stack:
        stack.enter_context(_exclusive(path))
        store = stack.enter_context(closing(SqliteStore(path)))
        inbox = MemoryQueue()
        ctx = _context(store, inbox, slots)
        stack.enter_context(bind(DirectSubmitter(ctx)))
        if owner is not None:
            sync_declared(ctx, owner, app.schedules)
        rescue.recover(ctx)
        consumer = ConsumerConfig(
            handlers=Relay(ctx, [*LOOPBACK, *webhook_networks], TaskTarget(app)),
            default_timeout=_DEFAULT_TIMEOUT,
            max_timeout=bounds.TIMEOUT,
        )
        pools = [Pool((queue,), count) for queue, count in slots.items()]
        pools.append(Pool((RELAY_QUEUE,), _WEBHOOKS_AT_ONCE))
        dispatcher = Dispatcher(ctx, consumer, inbox, pools)
        stack.enter_context(reporting(ctx, app, dispatcher))
        stack.callback(dispatcher.drain, grace)
        consume = _Consuming(ctx, dispatcher, inbox)
        stack.enter_context(looping("dispatcher", consume.step, dispatcher.wake))
        sweeping = _Sweeping(ctx, store, inbox)
        stack.enter_context(looping("sweeper", sweeping.step, sweeping.woken.set))
        yield ctx


def _context(store: SqliteStore, inbox: MemoryQueue, slots: Mapping[str, int]) -> Context:
    return Context(
        store=store,
        queue=inbox,
        clock=SystemClock(),
        random=Random(),
        queues=dict.fromkeys(slots, QueueInfo()),
        observe=log_change,
    )


@contextmanager
def _exclusive(path: Path) -> Iterator[None]:
    """Recovery takes every running job for interrupted, which holds only for a lone server."""
    if not path.parent.is_dir():
        raise Unavailable(f"cannot open {path}: there is no directory {path.parent}")
    lock = FileLock(f"{path.resolve()}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise Conflict(
            f"another duebell serve is using {path}; stop it, or pass another --db"
        ) from None
    except OSError as error:
        raise Unavailable(f"cannot open {path}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


class _Consuming:
    def __init__(self, ctx: Context, dispatcher: Dispatcher, inbox: MemoryQueue) -> None:
        self._ctx = ctx
        self._dispatcher = dispatcher
        self._inbox = inbox

    def step(self) -> None:
        batch = self._dispatcher.step()
        self._inbox.hold(batch.later + batch.failed, self._ctx.clock.now() + _TRY_AGAIN_AFTER)
        self._dispatcher.wait()


class _Sweeping:
    def __init__(self, ctx: Context, store: SqliteStore, inbox: MemoryQueue) -> None:
        self._ctx = ctx
        self._store = store
        self._inbox = inbox
        self._last_tick = 0
        self.woken = threading.Event()
        inbox.listen([CONTROL_QUEUE], self.woken)

    def step(self) -> None:
        ctx, inbox = self._ctx, self._inbox
        self.woken.clear()
        now = ctx.clock.now()
        failed = timer_messages.handle(ctx, inbox.take(CONTROL_QUEUE, now, _CONTROL_BATCH))
        inbox.hold(failed, now + _TRY_AGAIN_AFTER)
        if abs(now - self._last_tick) >= _TICK_EVERY:
            self._last_tick = now
            try:
                sweep.tick(ctx)
                while self._store.purge(now, _PURGED_AT_ONCE) == _PURGED_AT_ONCE:
                    # Let due jobs at the database between two deletes.
                    ctx.clock.sleep(SECOND // 100)
            except Unavailable as error:
                log.warning("A sweep was cut short, and the next will go on: %s", error)
        due = inbox.next_due([CONTROL_QUEUE])
        wait = LONGEST_WAIT if due is None else min(due - ctx.clock.now(), LONGEST_WAIT)
        self.woken.wait(max(wait, 0) / SECOND)
