"""The sweeper of `duebell serve`: timer messages when due, and a sweep every few seconds."""

import threading

from duebell.backends.sqlite import SqliteStore
from duebell.base.errors import Unavailable
from duebell.base.log import log
from duebell.base.time import SECOND
from duebell.engine.context import Context
from duebell.engine.sweeper import sweep, timer_messages
from duebell.model.record import CONTROL_QUEUE
from duebell.runtime.execution.dispatcher import LONGEST_WAIT
from duebell.runtime.execution.receiver import Receiver

_TICK_EVERY = 5 * SECOND
_TIMERS_AT_ONCE = 200
_PURGED_AT_ONCE = 500


class SweepLoop:
    def __init__(self, ctx: Context, store: SqliteStore, receiver: Receiver) -> None:
        self._ctx = ctx
        self._store = store
        self._receiver = receiver
        self._last_tick = 0
        self.woken = threading.Event()
        receiver.inbox.listen([CONTROL_QUEUE], self.woken)

    def handle_timers(self) -> None:
        due = self._receiver.take(CONTROL_QUEUE, self._ctx.clock.now(), _TIMERS_AT_ONCE)
        self._receiver.fail(timer_messages.handle(self._ctx, due))

    def step(self) -> None:
        clock = self._ctx.clock
        self.woken.clear()
        self.handle_timers()
        if abs((now := clock.now()) - self._last_tick) >= _TICK_EVERY:
            self._last_tick = now
            try:
                sweep.tick(self._ctx)
                while self._store.purge(now, _PURGED_AT_ONCE) == _PURGED_AT_ONCE:
                    # Give due jobs a chance at the database between two deletes.
                    clock.sleep(SECOND // 100)
            except Unavailable as error:
                log.warning("A sweep was cut short, and the next will go on: %s", error)
        due = self._receiver.next_due([CONTROL_QUEUE])
        wait = LONGEST_WAIT if due is None else min(due - clock.now(), LONGEST_WAIT)
        self.woken.wait(max(wait, 0) / SECOND)
