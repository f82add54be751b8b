"""A cancelled group's record."""

from duebell.model.record import HousekeepingRecord


class Group(HousekeepingRecord, frozen=True, kw_only=True):
    """Exists once a group has been cancelled. A job from an earlier epoch may not start.

    It has a wake time while its jobs are still being marked as cancelled.
    """

    kind = "group"

    epoch: int
    """How many times the group has been cancelled."""
    cursor: str | None = None
