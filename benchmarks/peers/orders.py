"""A peer's side of the pipe: a line of due times in, the seconds it took to create them out."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime


def storage() -> str:
    return os.environ["BENCH_STORAGE"]


def start_worker(module: str, *arguments: str) -> None:
    """It ends with this process's group."""
    command = [sys.executable, "-m", module, *arguments]
    subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr)


def take_orders(create: Callable[[float, datetime], object]) -> None:
    for line in sys.stdin:
        moments = [datetime.fromtimestamp(due, UTC) for due in json.loads(line)]
        started = time.perf_counter()
        for moment in moments:
            create(moment.timestamp(), moment)
        print(time.perf_counter() - started, flush=True)
