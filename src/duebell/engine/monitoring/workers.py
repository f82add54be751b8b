"""Workers report themselves, so that a queue with no live worker can be noticed."""

from msgspec.structs import replace

from duebell.backends.store import Index, Range
from duebell.base.time import HOUR
from duebell.engine.context import Context
from duebell.engine.pagination import Page, list_records
from duebell.engine.transactions.apply import apply_one
from duebell.model.record import Lane
from duebell.model.worker import Worker
from duebell.schemas.base import PageQuery

_LISTED_FOR = 6 * HOUR


def report(ctx: Context, worker: Worker) -> None:
    apply_one(
        ctx, lambda tx: tx.save(replace(worker, last_seen=tx.now, kept_until=tx.now + _LISTED_FOR))
    )


def list_workers(ctx: Context, query: PageQuery) -> Page[Worker]:
    return list_records(ctx, Worker, Index.LANE, [Range(Lane.WORKERS)], query, descending=True)
