"""Business calendars. A day is a number, counted from 1 January 1970."""

import warnings
from datetime import date
from functools import lru_cache

from duebell.base.errors import Invalid
from duebell.base.text import quoted
from duebell.model.recurrence import Calendar

_EPOCH = date(1970, 1, 1).toordinal()
_MOST_DATES = 1000


def to_date(day: int) -> date:
    return date.fromordinal(day + _EPOCH)


def to_day(when: date) -> int:
    return when.toordinal() - _EPOCH


class Workdays:
    def __init__(self, calendar: Calendar) -> None:
        if len(calendar.dates) > _MOST_DATES:
            raise Invalid(f"calendar.dates: has over {_MOST_DATES} dates; drop those that are past")
        self._dates = frozenset(map(to_day, calendar.dates))
        self._weekends = calendar.weekends
        self._holidays = None if calendar.holidays is None else _find(calendar.holidays)
        self.direction = {"skip": 0, "next": 1, "previous": -1}[calendar.on_match]

    def is_off(self, day: int) -> bool:
        # Day 0 was a Thursday.
        if day in self._dates or (self._weekends and day % 7 in (2, 3)):
            return True
        return self._holidays is not None and day in _holidays(*self._holidays, to_date(day).year)

    def on_or_before(self, day: int) -> int:
        while self.is_off(day):
            day -= 1
        return day

    def moved_to(self, day: int) -> list[int]:
        """The days off whose runs move to this working day."""
        days = []
        while self.direction and self.is_off(day := day - self.direction):
            days.append(day)
        return days


@lru_cache(maxsize=1024)
def workdays(calendar: Calendar) -> Workdays:
    return Workdays(calendar)


@lru_cache(maxsize=1024)
def _find(code: str) -> tuple[str, str | None]:
    import holidays
    from holidays.registry import EntityLoader

    name, dash, part = code.strip().upper().partition("-")
    if name not in {*EntityLoader.get_country_codes(), *EntityLoader.get_financial_codes()}:
        raise Invalid(
            f"calendar.holidays: {quoted(code)} is not a known country or market; "
            'write a code such as "US", "US-CA" or "NYSE"'
        )
    if not dash:
        return name, None
    known: tuple[str, ...] = getattr(holidays, name)().subdivisions
    for subdivision in known:
        if subdivision.upper() == part:
            return name, subdivision
    choices = f", or add one of {', '.join(known)}" if known else ""
    raise Invalid(
        f'calendar.holidays: {quoted(code)} is not a known subdivision; write "{name}"{choices}'
    )


@lru_cache(maxsize=4096)
def _holidays(name: str, subdivision: str | None, year: int) -> frozenset[int]:
    import holidays

    # Some countries warn about years beyond their lunar tables, and give what they know.
    with warnings.catch_warnings(action="ignore"):
        return frozenset(map(to_day, getattr(holidays, name)(subdiv=subdivision, years=year)))
