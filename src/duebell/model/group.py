from duebell.base.time import Instant
from duebell.model.record import Lane, Places, Record


class Group(Record, frozen=True, kw_only=True):
    """Exists once a group has been cancelled. A job from an earlier epoch may not start."""

    kind = "group"

    epoch: int
    wake_at: Instant | None = None
    """Set while the group's jobs are still being marked as cancelled."""
    cursor: str | None = None

    def places(self) -> Places:
        return Places(lane=None if self.wake_at is None else (Lane.HOUSEKEEPING, self.wake_at))
