"""Workers, as the API lists them."""

from datetime import datetime

from duebell.base.time import Instant, to_datetime
from duebell.model.worker import Worker
from duebell.schemas.base import Response, maybe_seconds


class WorkerInfo(Response):
    id: str
    name: str
    alive: bool
    queues: list[str]
    tasks: list[str]
    concurrency: int
    running: int
    started_at: datetime
    last_seen: datetime
    clock_offset: float | None


class WorkerPage(Response):
    items: list[WorkerInfo]
    cursor: str | None


def worker_info(worker: Worker, now: Instant) -> WorkerInfo:
    return WorkerInfo(
        id=worker.id,
        name=worker.name,
        alive=worker.is_alive(now),
        queues=list(worker.queues),
        tasks=list(worker.tasks),
        concurrency=worker.concurrency,
        running=worker.running,
        started_at=to_datetime(worker.started_at),
        last_seen=to_datetime(worker.last_seen),
        clock_offset=maybe_seconds(worker.clock_offset),
    )
