"""Two ways to fill a database: with jobs that wait, and with jobs that have run."""

import time

from benchmarks.plan import Plan
from benchmarks.postgres.server import start_node
from benchmarks.seeding import scheduled, seed
from duebell.backends.location import locate
from duebell.backends.shared import Access
from duebell.base.clock import SystemClock
from duebell.base.time import DAY, SECOND

_BATCH = 5000


def store_future_jobs(url: str, count: int) -> None:
    """Through the store's own writes. The first is due in a day."""
    now = SystemClock().now()
    with locate(url).open(Access.CREATE) as store:
        seed(store, (scheduled(n, now + DAY + n * SECOND, now) for n in range(count)))


def run_jobs(plan: Plan, url: str, count: int) -> list[float]:
    """Posted to a real node and run by it. Returns the jobs a second of each batch."""
    rates = []
    with start_node(plan, url) as node:
        for done in range(0, count, _BATCH):
            size, started = min(_BATCH, count - done), time.time()
            node.create([started] * size)
            node.finish(size)
            rates.append(size / (time.time() - started))
            node.collect(size)
    return rates
