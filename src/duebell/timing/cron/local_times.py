"""The wall times that a cron expression names, on a clock that never changes."""

from bisect import bisect_left
from calendar import monthrange
from collections.abc import Iterator
from copy import copy
from datetime import date
from functools import lru_cache

from croniter import croniter

from duebell.base.time import DAY, SECOND
from duebell.timing.cron.parse import Cron
from duebell.timing.workdays import Workdays, to_date, to_day
from duebell.timing.zones import END, MARGIN

_LAST_DAY = (END + MARGIN) // DAY
_DAY_SECONDS = DAY // SECOND


class WallTimes:
    def __init__(self, cron: Cron, workdays: Workdays | None) -> None:
        self.cron = cron
        self.workdays = workdays
        self._per_day = len(cron.hours) * len(cron.minutes) * len(cron.seconds)
        self._first = cron.hours[0] * 3600 + cron.minutes[0] * 60 + cron.seconds[0]
        self._last = cron.hours[-1] * 3600 + cron.minutes[-1] * 60 + cron.seconds[-1]
        # croniter gets explicit times of day and no days, which leaves it no quirk to apply.
        self._clock = "{1} {2} * * * {0}".format(
            *(",".join(map(str, values)) for values in (cron.seconds, cron.minutes, cron.hours))
        )

    def first_from(self, wall: int) -> int | None:
        today, second = divmod(_whole_seconds(wall), _DAY_SECONDS)
        for start, bits in self._days(today + (second > self._last), _LAST_DAY):
            if bits:
                day = start + (bits & -bits).bit_length() - 1
                if day > today or second <= self._first:
                    return day * DAY + self._first * SECOND
                return day * DAY + _time_from(self._clock, second) * SECOND
        return None

    def count(self, start: int, end: int) -> int:
        """How many lie in [start, end)."""
        first, early = divmod(_whole_seconds(start), _DAY_SECONDS)
        last, late = divmod(_whole_seconds(end), _DAY_SECONDS)
        return (
            self._count_days(first, last) * self._per_day
            - self._count_days(first, first + 1) * self._times_before(early)
            + self._count_days(last, last + 1) * self._times_before(late)
        )

    def _times_before(self, second: int) -> int:
        count, matching = 0, True
        for values, value in (
            (self.cron.hours, second // 3600),
            (self.cron.minutes, second // 60 % 60),
            (self.cron.seconds, second % 60),
        ):
            count = count * len(values) + (bisect_left(values, value) if matching else 0)
            matching = matching and value in values
        return count

    def _count_days(self, start: int, end: int) -> int:
        return sum(bits.bit_count() for _, bits in self._days(start, end))

    def _days(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """A month at a time: a day, and a bit for it and each later one that has runs."""
        while start < end:
            when = to_date(start)
            bits, length = _running_days(self, when.year, when.month)
            length = min(length - when.day + 1, end - start)
            yield start, bits >> when.day & (1 << length) - 1
            start += length


def _whole_seconds(wall: int) -> int:
    return -(-wall // SECOND)


@lru_cache(maxsize=65_536)
def _running_days(times: WallTimes, year: int, month: int) -> tuple[int, int]:
    days = times.cron.days.in_month(year, month)
    length = monthrange(year, month)[1]
    if calendar := times.workdays:
        eve = to_day(date(year, month, 1)) - 1
        if calendar.direction:
            days = _with_moves(times.cron, calendar, eve, length, days)
        days = {day for day in days if not calendar.is_off(eve + day)}
    return sum(1 << day for day in days), length


def _with_moves(cron: Cron, calendar: Workdays, eve: int, length: int, days: set[int]) -> set[int]:
    months: dict[tuple[int, int], set[int]] = {}

    def named(day: int) -> bool:
        when = to_date(day)
        if (key := (when.year, when.month)) not in months:
            months[key] = cron.days.in_month(*key)
        return when.day in months[key]

    return days | {
        day
        for day in range(1, length + 1)
        if not calendar.is_off(eve + day) and any(map(named, calendar.moved_to(eve + day)))
    }


@lru_cache(maxsize=65_536)
def _time_from(clock: str, second: int) -> int:
    # A croniter remembers where it is, so threads cannot share one.
    return round(copy(_parsed(clock)).get_next(float, start_time=float(second - 1)))


@lru_cache(maxsize=4096)
def _parsed(clock: str) -> croniter:
    return croniter(clock, 0.0)
