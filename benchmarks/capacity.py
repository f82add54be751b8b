"""The model behind docs/capacity.md. It measures nothing: it does arithmetic on stated figures."""

from typing import NamedTuple

MILLION = 1_000_000
SWEEPS_A_MONTH = 30 * 24 * 60

# AWS's published quotas.
PARTITION_WRITES = 1000
NEW_TABLE_WRITES = 4000
POLLERS_AT_FIRST, POLLERS_ADDED_A_SECOND = 5, 5

# Counted by tests/functions/test_costs.py.
TABLE_WRITES_TO_RUN = 2
WRITE_UNITS = 9

# Measured by the sweeper benchmark.
SWEPT_A_SECOND = 570

# Assumed.
BATCH, BATCH_SECONDS = 10, 0.15
LONGEST_TICK_DELAY = 60


class Setup(NamedTuple):
    name: str
    shards: int = 4
    lookahead: int = 300
    table_writes: int = NEW_TABLE_WRITES
    concurrency: int = 8


SETUPS = [
    Setup("Defaults"),
    Setup("No bound on concurrency", concurrency=1000),
    Setup("16 shards, warm", shards=16, table_writes=32_000, concurrency=1000),
    Setup("32 shards, warm", shards=32, lookahead=900, table_writes=40_000, concurrency=1000),
]


def last_job_late(jobs: int, setup: Setup) -> tuple[int, str]:
    """Seconds after the due time, with all jobs due at one instant; and what held them up most."""
    swept = ran = 0.0
    held_up: dict[str, int] = {}
    second = LONGEST_TICK_DELAY - setup.lookahead
    while ran < jobs:
        # Sweeping and running share the table's writes, and a shard's partition.
        writes, partitions = float(setup.table_writes), float(setup.shards * PARTITION_WRITES)
        sweeping = min(
            jobs - swept, setup.shards * SWEPT_A_SECOND, writes / (1 + 2 * (second >= 0))
        )
        swept += sweeping
        if second >= 0:
            pollers = POLLERS_AT_FIRST + POLLERS_ADDED_A_SECOND * second
            ceilings = {
                "the consumer's concurrency": setup.concurrency * BATCH / BATCH_SECONDS,
                "Lambda's ramp": pollers * BATCH / BATCH_SECONDS,
                "the table's write throughput": (writes - sweeping) / TABLE_WRITES_TO_RUN,
                "the shards' partitions": partitions - sweeping,
                "the sweeper": swept - ran,
            }
            binding = min(ceilings, key=ceilings.__getitem__)
            held_up[binding] = held_up.get(binding, 0) + 1
            ran += ceilings[binding]
        second += 1
    return second, max(held_up, key=held_up.__getitem__)


def lambda_dollars(invocations: float, seconds: float) -> float:
    return invocations * (0.20 / MILLION + 0.5 * seconds * 0.0000133334)


def idle_dollars() -> float:
    sweeps = lambda_dollars(SWEEPS_A_MONTH, 0.3)
    reads_and_writes = SWEEPS_A_MONTH * (50 * 0.125 + 0.625) / MILLION
    empty_polls = 3 * 5 * 3 * SWEEPS_A_MONTH * 0.40 / MILLION
    metrics_alarms_dashboard = 16 * 0.30 + 12 * 0.10 + 3
    return sweeps + reads_and_writes + empty_polls + metrics_alarms_dashboard


def dollars_a_million(posted_together: int, run_together: int) -> dict[str, float]:
    requests, batches = MILLION / posted_together, MILLION / run_together
    return {
        "DynamoDB writes": WRITE_UNITS * 0.625,
        "DynamoDB reads, storage, backup": 4 * 0.125 + 1.3 * (0.25 + 0.20),
        "API Gateway and its function": requests / MILLION + lambda_dollars(requests, 0.03),
        "SQS": 3 * batches * 0.40 / MILLION,
        # SQS delays are whole seconds, so a consumer waits half of one on average.
        "Consumer, handler aside": lambda_dollars(batches, 0.5 + 0.05),
        "Logs": 0.50 * (0.4 + 0.4 / posted_together + 0.8 / run_together),
    }


def main() -> None:
    for setup in SETUPS:
        cells = ["{} s; {}".format(*last_job_late(n * MILLION, setup)) for n in (1, 10)]
        print(setup, *cells, sep=" | ")
    print(f"Idle month: ${idle_dollars():.2f}")
    for name, costs in ("singly", dollars_a_million(1, 1)), ("batched", dollars_a_million(500, 10)):
        print(f"A million jobs, {name}: ${sum(costs.values()):.2f}")
        for item, dollars in costs.items():
            print(f"  {item}: ${dollars:.2f}")


if __name__ == "__main__":
    main()
