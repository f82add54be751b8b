"""What `duebell serve` runs, stepped by the test instead of by threads."""

from contextlib import closing, contextmanager
from random import Random

from duebell.api.app import Api
from duebell.backends.memory import MemoryQueue
from duebell.backends.sqlite import SqliteStore
from duebell.base import bounds
from duebell.base.time import MINUTE, SECOND, to_instant
from duebell.engine.attempts.consumer import ConsumerConfig
from duebell.engine.context import Context
from duebell.engine.security import api_keys
from duebell.engine.sweeper import sweep, timer_messages
from duebell.model.queue import QueueInfo
from duebell.model.record import CONTROL_QUEUE, RELAY_QUEUE
from duebell.model.security.api_key import Role
from duebell.runtime.execution.dispatcher import Dispatcher, Pool
from duebell.runtime.submitter import DirectSubmitter
from duebell.sdk.submitter import bind
from duebell.targets.router import Relay
from duebell.targets.task import TaskTarget
from duebell.targets.webhook.address_policy import LOOPBACK
from duebell.testing.clock import fake_clock
from duebell.testing.scheduler import FakeScheduler


@contextmanager
def local_scheduler(app, start, path, queues=(), seed=1):
    with fake_clock(to_instant(start)) as clock, closing(SqliteStore(path)) as store:
        scheduler = LocalScheduler(app, clock, store, ["default", *queues], seed)
        with bind(DirectSubmitter(scheduler.ctx)), closing(scheduler.dispatcher.attempts):
            yield scheduler


class LocalScheduler(FakeScheduler):
    def __init__(self, app, clock, store, queues, seed):
        self.inbox = MemoryQueue()
        ctx = Context(
            store=store,
            queue=self.inbox,
            clock=clock,
            random=Random(seed),
            queues=dict.fromkeys(queues, QueueInfo()),
        )
        super().__init__(ctx, clock, api_keys.new_secret())
        api_keys.register(ctx, self.key, "test", Role.ADMIN)
        self.api = Api(ctx, require_keys=True)
        self.consumer = ConsumerConfig(
            handlers=Relay(ctx, LOOPBACK, TaskTarget(app)),
            default_timeout=5 * MINUTE,
            max_timeout=bounds.TIMEOUT,
        )
        self._queues = [CONTROL_QUEUE, RELAY_QUEUE, *queues]
        pools = [Pool((queue,), 32) for queue in [*queues, RELAY_QUEUE]]
        self.dispatcher = Dispatcher(ctx, self.consumer, self.inbox, pools)

    def tick(self):
        sweep.tick(self.ctx)

    def deliver(self):
        while True:
            now = self.clock.now()
            failed = timer_messages.handle(self.ctx, self.inbox.take(CONTROL_QUEUE, now, 200))
            batch = self.dispatcher.step()
            self.inbox.hold(failed + batch.later + batch.failed, now + SECOND)
            if self.dispatcher.attempts.running:
                self.dispatcher.wait()
            elif (due := self._next_message_due()) is None or due > self.clock.now():
                return

    def _next_message_due(self):
        times = (self.inbox.next_due(self._queues), self.dispatcher.next_step_at())
        return min(filter(None, times), default=None)

    def _call_api(self, event):
        return self.api.handle(event)
