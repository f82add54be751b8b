"""A consumer outside Lambda, for long jobs and for containers. It only calls out."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import boto3
from botocore.config import Config

from duebell.backends.aws.clients import CLIENT_CONFIG
from duebell.backends.aws.sqs_receiver import POLL_SECONDS, SqsReceiver
from duebell.base import bounds
from duebell.base.errors import Invalid
from duebell.base.text import quoted
from duebell.base.time import SECOND, Duration
from duebell.engine.attempts.consumer import ConsumerConfig
from duebell.engine.context import Context
from duebell.runtime.aws.settings import Settings
from duebell.runtime.aws.sqs_poller import SqsPoller
from duebell.runtime.execution.dispatcher import Dispatcher, Pool
from duebell.runtime.execution.heartbeat import reporting
from duebell.runtime.loops import looping
from duebell.runtime.submitter import DirectSubmitter
from duebell.sdk.app import App
from duebell.sdk.submitter import bind
from duebell.targets.task import TaskTarget

# How long a killed worker's jobs stay taken.
_LEASE = 30 * SECOND


@dataclass(frozen=True, kw_only=True)
class WorkerOptions:
    queues: Sequence[str]
    """In order of priority."""
    concurrency: int
    timeout: Duration
    grace: Duration
    name: str | None = None


def choose_queues(settings: Settings, asked: Sequence[str]) -> list[str]:
    known = [name for name, queue in settings.queues.items() if queue.worker]
    chosen = list(dict.fromkeys(asked or (known if len(known) == 1 else [settings.queue])))
    for name in chosen:
        if name not in known:
            way_out = f"choose from {', '.join(known)}" if known else "call add_worker_queue"
            raise Invalid(f"--queue: {quoted(name)} is not a worker queue; {way_out}")
    return chosen


@contextmanager
def run_worker(
    ctx: Context, settings: Settings, app: App, options: WorkerOptions
) -> Iterator[None]:
    """On the way out it takes no more jobs, and those that are running get their grace."""
    sqs = boto3.client("sqs", config=CLIENT_CONFIG.merge(Config(read_timeout=POLL_SECONDS + 5)))
    receivers = [SqsReceiver(sqs, queue, settings.queues[queue].url) for queue in options.queues]
    poller = SqsPoller(ctx, receivers, options.concurrency)
    consumer = ConsumerConfig(
        handlers=TaskTarget(app),
        default_timeout=options.timeout,
        max_timeout=bounds.TIMEOUT,
        renewable_lease=_LEASE,
    )
    pool = Pool(tuple(options.queues), options.concurrency)
    dispatcher = Dispatcher(ctx, consumer, poller.inbox, [pool])

    def consume() -> None:
        poller.after_batch(dispatcher.step(), len(dispatcher.attempts.running))
        dispatcher.wait()

    with ExitStack() as stack:
        stack.enter_context(bind(DirectSubmitter(ctx)))
        stack.enter_context(
            reporting(ctx, app, dispatcher, options.name, lambda: poller.clock_offset)
        )
        stack.callback(dispatcher.drain, options.grace)
        stack.enter_context(looping("dispatcher", consume, dispatcher.wake))
        stack.callback(poller.give_back_all)
        for queue in options.queues:
            stack.enter_context(
                looping(f"{queue} poller", partial(poller.poll, queue), poller.close)
            )
        stack.callback(dispatcher.stop_accepting)
        yield
