"""How late jobs start on one queue of `duebell serve`, while another has a long backlog."""

import time
from collections.abc import Iterator

from benchmarks.harness import iso, serve, sleep_until, wait_for
from benchmarks.plan import Plan
from benchmarks.report import Row, spread, typical
from benchmarks.workloads import require_before

BACKLOG = 5000
SLOTS = 32
PROBES = 200
# No divisor of a second, so that probes fall at every point of the slow jobs' cycle.
PROBE_EVERY = 0.047


def measure(plan: Plan) -> Iterator[Row]:
    backlog, probes = plan.count(BACKLOG), plan.count(PROBES)
    runs = plan.repeat(lambda: _run(backlog, probes))
    yield Row(
        f"Lateness of {probes} jobs while {backlog:,} slow ones wait on another queue",
        spread(runs),
        target="worst at most 100 ms",
        met=typical(runs, 1) <= 0.1,
    )


def _run(backlog: int, probes: int) -> list[float]:
    with serve("--concurrency", str(SLOTS)) as server:
        # With enough to spare that the backlog is still whole when the last probe starts.
        ids = server.submit([{"task": "slow", "queue": "bulk"}] * (backlog + 30 * SLOTS))
        first = time.time() + 1.5
        dues = [first + n * PROBE_EVERY for n in range(probes)]
        server.submit([{"task": "note", "run_at": iso(due)} for due in dues])
        require_before(first)
        sleep_until(dues[-1])
        wait_for(lambda: server.notes.count() >= probes, "the probes to run")
        if server.request("GET", f"/v1/jobs/{ids[-backlog]}")["state"] != "queued":
            raise RuntimeError(f"The backlog fell below {backlog} jobs")
        return server.notes.lateness()
