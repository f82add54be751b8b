"""Queues, and whether each is paused."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from duebell.model.queue import QueueInfo, QueuePause
from duebell.schemas.base import Response, maybe_time


class QueueStatus(Response):
    name: str
    kind: Literal["consumer", "worker", "plain"]
    paused: bool
    paused_at: datetime | None
    note: str | None


class QueuePage(Response):
    items: list[QueueStatus]
    cursor: None


def queue_status(queues: Mapping[str, QueueInfo], pause: QueuePause) -> QueueStatus:
    queue = queues.get(pause.id, QueueInfo())
    return QueueStatus(
        name=pause.id,
        kind="plain" if queue.plain else "worker" if queue.worker else "consumer",
        paused=pause.paused_at is not None,
        paused_at=maybe_time(pause.paused_at),
        note=pause.note,
    )
