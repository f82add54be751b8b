"""A queue: what kind it is, and whether it is paused."""

from msgspec import Struct

from duebell.base.time import Duration, Instant
from duebell.model.record import CONTROL_QUEUE, HousekeepingRecord, Message


class QueuePause(HousekeepingRecord, frozen=True, kw_only=True):
    """Exists once a queue has been paused. Its id is the queue's name."""

    kind = "brake"  # The stored name of a queue pause.

    paused_at: Instant | None = None
    note: str | None = None
    watch_until: Instant = 0
    """The index lags, so a resume reads the wait list each second until then, then less often."""
    due: Instant | None = None
    ticket: int = 0

    def message(self) -> Message | None:
        if self.due is None:
            return None
        return Message(CONTROL_QUEUE, self.kind, self.id, self.ticket, self.due)


class QueueInfo(Struct, frozen=True):
    plain: bool = False
    max_timeout: Duration | None = None
    worker: bool = False
