"""One invocation of the sweeper, with real botocore clients and 10 ms added to each call."""

import io
import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from importlib import import_module
from statistics import median
from types import ModuleType

from msgspec.structs import replace

from benchmarks.harness import timed
from benchmarks.offline import function_settings
from benchmarks.plan import Plan
from benchmarks.report import Row, per_second, times
from benchmarks.seeding import scheduled, seed
from benchmarks.stand_in import StandIn
from duebell.backends.codec import decode_row, encode_row
from duebell.backends.store import Index, Put, Range
from duebell.base.time import MINUTE
from duebell.engine.context import Context
from duebell.model import job_transitions
from duebell.model.job import Job
from duebell.model.record import Lane

Sweep = Callable[[ModuleType], None]

LATENCY = 0.01
JOBS = 4000
# The loop's rate does not depend on how many there are.
SEQUENTIAL_JOBS = 100


def measure(plan: Plan) -> Iterator[Row]:
    count = plan.count(JOBS)
    ours = median(plan.repeat(lambda: _rate(_invoke, count)))
    loop = median(plan.repeat(lambda: _rate(_one_by_one, plan.count(SEQUENTIAL_JOBS))))
    yield Row(
        f"One sweeper invocation, {count:,} jobs due, 10 ms added to each AWS call",
        per_second(ours),
        f"sequential loop {per_second(loop)}",
        times(ours / loop),
        "800/s, 10x the loop",
        ours >= 800 and ours >= 10 * loop,
    )


def _rate(sweep: Sweep, count: int) -> float:
    # In a process of its own, as the function has.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_sweep_once, sweep, count).result()


def _sweep_once(sweep: Sweep, count: int) -> float:
    """Only what this invocation published counts, and not what it handed on."""
    os.environ.update(function_settings())
    aws = StandIn()
    with aws.installed(), redirect_stdout(io.StringIO()):
        function = import_module("duebell_functions.sweeper")
        now = function.ctx.clock.now()
        seed(function.ctx.store, (scheduled(n, now + 4 * MINUTE, now) for n in range(count)))
        aws.latency = LATENCY
        took = timed(lambda: sweep(function))
    if not 0 < aws.messages["default"] <= count:
        raise RuntimeError(f"{aws.messages['default']} messages were sent for {count} jobs")
    return aws.messages["default"] / took


def _invoke(function: ModuleType) -> None:
    function.handler({}, None)


def _one_by_one(function: ModuleType) -> None:
    """The usual sweeper: read what is due, then a write and a send for each job."""
    ctx: Context = function.ctx
    now = ctx.clock.now()
    entries = ctx.store.page(Index.LANE, [Range(Lane.SCHEDULED)], limit=JOBS)
    for row in ctx.store.get_many([entry.key for entry in entries]).values():
        job = replace(job_transitions.dispatch(decode_row(row, Job), now), version=ctx.token())
        ctx.store.write([[Put(encode_row(job), row.version)]])
        if message := job.message():
            ctx.queue.publish([message], now)
