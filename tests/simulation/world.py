"""Virtual time, and the processes that take turns in it."""

import heapq
from collections import Counter
from itertools import count
from random import Random

from greenlet import getcurrent, greenlet

from duebell.base.time import SECOND, to_instant
from tests.support import START

MOST_SKEW = 2 * SECOND
"""Of any clock, either way."""


class Crash(BaseException):
    """The process is gone, at whatever point it had reached."""


class World:
    def __init__(self, seed):
        self.random = Random(seed)
        self.now = to_instant(START)
        # Some seeds are calm and some are stormy, as each finds different bugs.
        self.fault_rate = self.random.choice([0.002, 0.01, 0.03, 0.06])
        self.faults = Counter()
        self._events = []
        self._order = count()
        self._loop = getcurrent()

    def fault(self, name, weight=1):
        happens = self.random.random() < self.fault_rate * weight
        if happens:
            self.faults[name] += 1
        return happens

    def seconds(self, most):
        return int(self.random.random() * most * SECOND)

    def at(self, time, action):
        heapq.heappush(self._events, (max(time, self.now), next(self._order), action))

    def spawn(self, body, delay=0):
        self.at(self.now + delay, greenlet(body, self._loop).switch)

    def sleep(self, duration):
        self.at(self.now + duration, getcurrent().switch)
        self._loop.switch()

    def run_until(self, end):
        while self._events and self._events[0][0] <= end:
            self.now, _, action = heapq.heappop(self._events)
            action()
        self.now = end


class Process:
    """Its clock is a little off, and it can stall or die around any call."""

    def __init__(self, world):
        self.world = world
        self.skew = world.random.randint(-MOST_SKEW, MOST_SKEW)

    def now(self):
        return self.world.now + self.skew

    def sleep(self, duration):
        self.world.sleep(duration)

    def travel(self):
        """A request, or its response, crosses the network."""
        stalled = self.world.fault("stall", 0.2)
        self.world.sleep(self.world.seconds(20 if stalled else 0.03))
        if self.world.fault("crash", 0.2):
            raise Crash
