"""What `duebell serve` runs, stepped by the test instead of by threads."""

from typing import Any

from duebell.api.app import Api
from duebell.backends.queue import WAIT_LIST_QUEUE
from duebell.backends.store import Index, Range
from duebell.base.time import Instant
from duebell.engine.security import api_keys
from duebell.engine.sweeper import sweep
from duebell.model.record import CONTROL_QUEUE, WAKE_LANES, Lane
from duebell.model.security.api_key import Role
from duebell.runtime.cluster.sweeper import TimerLoop
from duebell.runtime.execution.note_writer import NoteWriter
from duebell.runtime.node import Node
from duebell.targets.handlers.output import capturing
from duebell.testing.clock import FakeClock
from duebell.testing.scheduler import FakeScheduler

SLOTS = 32
_TIMER_QUEUES = (WAIT_LIST_QUEUE, CONTROL_QUEUE)


class LocalScheduler(FakeScheduler):
    def __init__(self, node: Node, clock: FakeClock) -> None:
        super().__init__(node.ctx, clock, api_keys.new_secret())
        api_keys.register(self.ctx, self.key, "test", Role.ADMIN)
        self.api = Api(self.ctx, require_keys=True)
        self.node = node
        self.dispatcher, self.consumer = node.dispatcher, node.dispatcher.consumer
        self._notes = NoteWriter(self.ctx, node.executor)
        self._renewals = node.renewals(self.ctx)
        self._timers = [TimerLoop(self.ctx, node.receiver, queue) for queue in _TIMER_QUEUES]
        _, self.control_timers = self._timers

    def tick(self, *, stats: bool = True) -> None:
        sweep.tick(self.ctx, monitoring=stats)

    @capturing()
    def deliver(self) -> None:
        while True:
            for timers in self._timers:
                timers.handle_due()
            self.dispatcher.step()
            if self.dispatcher.is_working:
                self._notes.write_due()
                self._renewals.stop_cancelled()
                self.dispatcher.wait()
            elif (due := self._next_message_due()) is None or due > self.clock.now():
                return

    def _next_wake(self, after: Instant) -> Instant | None:
        """A row that the last sweep left in place waits for the next, or this would never end."""
        wakes = []
        for lanes, early in (WAKE_LANES, 0), ([Lane.SCHEDULED], self.ctx.lookahead):
            ranges = [Range(lane, after + early + 1) for lane in lanes]
            first = self.ctx.store.page(Index.LANE, ranges, limit=1)
            wakes += [entry.at - early for entry in first]
        return min(wakes, default=None)

    def _next_message_due(self) -> Instant | None:
        times = (self.node.receiver.next_due(_TIMER_QUEUES), self.dispatcher.next_step_at())
        return min((time for time in times if time is not None), default=None)

    def _call_api(self, event: dict[str, Any]) -> dict[str, Any]:
        return self.api.handle(event)
