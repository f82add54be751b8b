"""The engine is given a clock, so that tests and the simulation can move it."""

import time
from typing import Protocol

from duebell.base.time import SECOND, Duration, Instant


class SystemClock:
    def now(self) -> Instant:
        return time.time_ns() // 1000

    def sleep(self, duration: Duration) -> None:
        time.sleep(duration / SECOND)


class Clock(Protocol):
    def now(self) -> Instant: ...

    def sleep(self, duration: Duration) -> None: ...
