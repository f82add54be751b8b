"""What handler processes give: more cores, and a quick return after the server is killed."""

import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from statistics import median

from benchmarks.harness import ROOT, scratch, serve, timed, wait_for
from benchmarks.plan import Plan
from benchmarks.report import Row, ms, per_second, times

COMPUTING_JOBS = 120
INTERRUPTED_JOBS = 32


def measure(plan: Plan) -> Iterator[Row]:
    count = plan.count(COMPUTING_JOBS)
    one, two = map(
        median, zip(*plan.repeat(lambda: (_rate(count, 1), _rate(count, 2))), strict=True)
    )
    yield Row(
        f"{count} jobs that compute, on two processes",
        per_second(two),
        f"one process {per_second(one)}",
        times(two / one),
        "1.7x",
        two >= 1.7 * one,
    )
    command = [sys.executable, "-c", "import benchmarks.tasks"]
    importing = median(
        plan.repeat(lambda: timed(partial(subprocess.check_call, command, cwd=ROOT)))
    )
    restart = median(plan.repeat(_restart))
    yield Row(
        f"From a restart after kill -9 until {INTERRUPTED_JOBS} interrupted jobs run again",
        ms(restart),
        f"importing the app {ms(importing)}",
        target="2 s plus the import",
        met=restart <= 2 + importing,
    )


def _rate(count: int, processes: int) -> float:
    with serve("--processes", str(processes)) as server:
        started = time.time()
        server.submit([{"task": "compute"}] * count)
        wait_for(lambda: server.notes.count() >= count, "the jobs to run", every=0.02)
        return count / (time.time() - started)


def _restart() -> float:
    def all_running() -> bool:
        return server.notes.count() >= INTERRUPTED_JOBS

    with scratch() as directory:
        with serve(database=directory / "duebell.db") as server:
            server.submit([{"task": "hang"}] * INTERRUPTED_JOBS)
            wait_for(all_running, "the jobs to start")
        started = time.time()
        with serve(database=directory / "duebell.db") as server:
            wait_for(all_running, "the jobs to start again")
            return time.time() - started
