"""The whole scheduler in one process, on SQLite."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from random import Random

from filelock import FileLock, Timeout

from duebell.backends.memory import MemoryQueue
from duebell.backends.sqlite import SqliteStore
from duebell.base.clock import SystemClock
from duebell.base.errors import Conflict, Unavailable
from duebell.base.time import MINUTE, Duration
from duebell.engine.context import Context
from duebell.engine.security.signing_secrets import active_secrets
from duebell.engine.sweeper import rescue
from duebell.model.queue import QueueInfo
from duebell.model.record import RELAY_QUEUE
from duebell.runtime.execution.dispatcher import Pool
from duebell.runtime.execution.receiver import Receiver
from duebell.runtime.execution.thread_executor import ThreadExecutor
from duebell.runtime.loops import looping
from duebell.runtime.node import Node
from duebell.runtime.server.sweep_loop import SweepLoop
from duebell.runtime.sync_schedules import sync_declared
from duebell.runtime.telemetry.logs import log_change
from duebell.sdk.app import App
from duebell.targets.router import relay_targets
from duebell.targets.task import TaskTarget
from duebell.targets.webhook.address_policy import LOOPBACK, Network

_DEFAULT_TIMEOUT = 5 * MINUTE
_WEBHOOKS_AT_ONCE = 32


@contextmanager
def open_context(path: Path) -> Iterator[Context]:
    """For a command that edits the file, whether or not a server has it open."""
    with closing(SqliteStore(path)) as store:
        yield local_context(store, MemoryQueue(), {})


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
        ctx = local_context(store, inbox, slots)
        if owner is not None:
            sync_declared(ctx, owner, app.schedules)
        rescue.recover(ctx)
        node = local_node(ctx, inbox, app, slots, webhook_networks)
        stack.enter_context(node.running(app.tasks, grace))
        sweeper = SweepLoop(ctx, store, node.receiver)
        stack.enter_context(looping("sweeper", sweeper.step, sweeper.woken.set))
        yield ctx


def local_context(store: SqliteStore, inbox: MemoryQueue, queues: Iterable[str]) -> Context:
    return Context(
        store=store,
        queue=inbox,
        clock=SystemClock(),
        random=Random(),
        queues=dict.fromkeys(queues, QueueInfo()),
        observe=log_change,
    )


def local_node(
    ctx: Context,
    inbox: MemoryQueue,
    app: App,
    slots: Mapping[str, int],
    networks: Sequence[Network],
) -> Node:
    relayed = relay_targets(ctx.clock, partial(active_secrets, ctx), [*LOOPBACK, *networks], None)
    executor = ThreadExecutor(ctx, [TaskTarget(app), *relayed])
    pools = [Pool((queue,), n) for queue, n in {**slots, RELAY_QUEUE: _WEBHOOKS_AT_ONCE}.items()]
    return Node(ctx, Receiver(ctx.clock, inbox), executor, pools, default_timeout=_DEFAULT_TIMEOUT)


@contextmanager
def _exclusive(path: Path) -> Iterator[None]:
    """At its start a server takes every running job as interrupted, so it must be the only one."""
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
