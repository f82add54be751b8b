"""A worker's record, which its heartbeat keeps up to date."""

from duebell.base.time import SECOND, Duration, Instant
from duebell.model.record import Lane, Places, Record

HEARTBEAT_EVERY = 20 * SECOND


class Worker(Record, frozen=True, kw_only=True):
    """What a long-running consumer last said of itself."""

    kind = "worker"

    name: str
    queues: tuple[str, ...]
    tasks: tuple[str, ...]
    concurrency: int
    running: int = 0
    started_at: Instant
    last_seen: Instant = 0
    stopped: bool = False
    clock_offset: Duration | None = None
    """How far its clock is ahead of AWS's."""
    stuck_at: Instant | None = None
    """When an attempt last failed to stop at its timeout."""
    stuck_task: str | None = None
    app_error: str | None = None
    """Why the app cannot be loaded, for as long as it cannot."""

    def is_alive(self, now: Instant) -> bool:
        return not self.stopped and now - self.last_seen < 3 * HEARTBEAT_EVERY

    def places(self) -> Places:
        return Places(lane=(Lane.WORKERS, self.started_at))
