"""How late jobs start while the API creates others as fast as it can."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.contenders import on
from benchmarks.harness import Server, exchange, iso, serve, sleep_until, wait_for
from benchmarks.plan import Plan
from benchmarks.report import Row, early, per_second, spread, typical
from benchmarks.workloads import STEADY_GAP, STEADY_JOBS, require_before

# Enough that a request is always waiting.
CLIENTS = 4


def measure(plan: Plan) -> Iterator[Row]:
    count = plan.count(STEADY_JOBS)
    runs, rates = zip(*plan.repeat(lambda: _run(count)), strict=True)
    yield Row(
        f"Lateness of {count} jobs while {CLIENTS} clients saturate the API",
        f"{spread(runs)}; requests {per_second(median(rates))}",
        target="p99 under 50 ms, none early",
        met=typical(runs, 0.99) < 0.05 and not early(runs),
    )


def _run(count: int) -> tuple[list[float], float]:
    with serve() as server, on(server) as duebell, ThreadPoolExecutor(CLIENTS) as threads:
        first = time.time() + 1.5
        duebell.create([first + n * STEADY_GAP for n in range(count)])
        require_before(first)
        sleep_until(first - 0.2)
        stop, started = threading.Event(), time.time()
        clients = [threads.submit(_flood, server, stop) for _ in range(CLIENTS)]
        try:
            sleep_until(first + count * STEADY_GAP)
            wait_for(lambda: server.notes.count() >= count, "the jobs to run")
        finally:
            stop.set()
        sent = sum(client.result() for client in clients)
        return server.notes.lateness(), sent / (time.time() - started)


def _flood(server: Server, stop: threading.Event) -> int:
    job, sent = {"task": "note", "run_at": iso(time.time() + 86_400)}, 0
    with server.connect() as connection:
        while not stop.is_set():
            exchange(connection, "POST", "/v1/jobs", job)
            sent += 1
    return sent
