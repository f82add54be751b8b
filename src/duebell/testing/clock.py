"""Time that stands still until a test moves it."""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import time_machine

from duebell.base.clock import SystemClock
from duebell.base.time import Duration, Instant, to_datetime


class FakeClock:
    def __init__(self, start: Instant, traveller: time_machine.Traveller) -> None:
        self._now = start
        self._traveller = traveller

    def now(self) -> Instant:
        return self._now

    def sleep(self, duration: Duration) -> None:
        self.move_to(self._now + duration)

    def move_to(self, instant: Instant) -> None:
        self._now = max(self._now, instant)
        self._traveller.move_to(to_datetime(self._now), tick=False)


@contextmanager
def fake_clock(start: Instant) -> Iterator[FakeClock]:
    """The engine, moto and handlers that ask for the time all see this clock."""
    with time_machine.travel(to_datetime(start), tick=False) as traveller:
        clock = FakeClock(start, traveller)
        with patch.multiple(SystemClock, now=clock.now, sleep=clock.sleep):
            yield clock
