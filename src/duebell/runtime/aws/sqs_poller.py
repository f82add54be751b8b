"""A worker's messages, from the poll that brings one in until it is deleted."""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence

from duebell.backends.aws.sqs import BATCH_SIZE
from duebell.backends.aws.sqs_receiver import SqsReceiver
from duebell.backends.memory import MemoryQueue
from duebell.base.errors import Unavailable
from duebell.base.time import SECOND, Duration, Instant
from duebell.engine.attempts.batch import AttemptBatch
from duebell.engine.context import Context
from duebell.model.record import Message
from duebell.runtime.aws.sqs_batch import LONGEST_HOLD, send_again

log = logging.getLogger("duebell")

_PAUSE_AFTER_ERROR = 2
# SQS answers at once if it has a message, so a poll this old means an empty queue.
_EMPTY_AFTER = SECOND // 2
_LOOK_AGAIN_SECONDS = 0.1


class SqsPoller:
    """A message is deleted as soon as its job is leased. From there the lease, which the worker
    renews, protects the job, so a long one needs no visibility timeout."""

    def __init__(self, ctx: Context, receivers: Sequence[SqsReceiver], slots: int) -> None:
        self._ctx = ctx
        self._receivers = {receiver.queue: receiver for receiver in receivers}
        self._queues = list(self._receivers)
        self._changed = threading.Condition()
        self._receipts: dict[Message, list[str]] = defaultdict(list)
        self._slots = self._free = slots
        self._quiet_since: dict[str, Instant] = {}
        self._open = True
        self.inbox = MemoryQueue()
        self.clock_offset: Duration | None = None

    def poll(self, queue: str) -> None:
        """One step of that queue's own thread."""
        wanted = self._wait_for_room(queue)
        if not wanted:
            self._ctx.clock.sleep(SECOND // 20)
            return
        receiver = self._receivers[queue]
        try:
            deliveries = receiver.receive(wanted)
        except Unavailable as error:
            log.error("%s", error)
            with self._changed:
                self._changed.wait_for(lambda: not self._open, _PAUSE_AFTER_ERROR)
            return
        now = self._ctx.clock.now()
        self.clock_offset = receiver.server_time and now - receiver.server_time
        with self._changed:
            if len(deliveries) >= min(wanted, BATCH_SIZE):
                del self._quiet_since[queue]
            fresh = dict.fromkeys(m for m, _ in deliveries if m not in self._receipts)
            for message, receipt in deliveries:
                self._receipts[message].append(receipt)
        self.inbox.hold([m for m in fresh if m.due <= now + LONGEST_HOLD], until=now)
        self._give_back([m for m in fresh if m.due > now + LONGEST_HOLD])

    def after_batch(self, batch: AttemptBatch, running: int) -> None:
        # Another worker may be idle, so a message that found no slot here goes back.
        stale = self._take_held(before=self._ctx.clock.now() - LONGEST_HOLD)
        with self._changed:
            self._free = self._slots - running
        self._give_back(batch.later + stale)
        self._release(batch.failed + batch.unreadable, delete=False)
        self._release(batch.taken, delete=True)

    def close(self) -> None:
        with self._changed:
            self._open = False
            self._changed.notify_all()

    def give_back_all(self) -> None:
        self._give_back(self._take_held(before=self._ctx.clock.now() + LONGEST_HOLD))

    def _wait_for_room(self, queue: str) -> int:
        """How many messages to ask for; none once closed."""
        clock = self._ctx.clock
        unwatched_at = clock.now() + _EMPTY_AFTER
        with self._changed:
            while self._open:
                if clock.now() >= unwatched_at:
                    self._quiet_since.pop(queue, None)
                if (wanted := self._wanted(queue)) > 0:
                    self._quiet_since.setdefault(queue, clock.now())
                    return wanted
                self._changed.wait(_LOOK_AGAIN_SECONDS)
        return 0

    def _wanted(self, queue: str) -> int:
        """A queue gets a free slot only when those that outrank it have no backlog."""
        now = self._ctx.clock.now()
        ahead = self._queues[: self._queues.index(queue)]
        if any(now - self._quiet_since.get(other, now) < _EMPTY_AFTER for other in ahead):
            return 0
        return self._free - sum(message.queue in (*ahead, queue) for message in self._receipts)

    def _take_held(self, before: int) -> list[Message]:
        return [m for q in self._queues for m in self.inbox.take(q, before, len(self._receipts))]

    def _give_back(self, messages: list[Message]) -> None:
        self._release(send_again(self._ctx, messages), delete=False)
        self._release(messages, delete=True)

    def _release(self, messages: Iterable[Message], *, delete: bool) -> None:
        receipts: dict[str, list[str]] = defaultdict(list)
        with self._changed:
            for message in messages:
                receipts[message.queue] += self._receipts.pop(message, [])
            self._changed.notify_all()
        for queue in receipts if delete else ():
            self._receivers[queue].delete(receipts[queue])
