"""Which days a cron expression names."""

import re
from calendar import isleap, weekday
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from duebell.model.recurrence import Dialect
from duebell.timing.cron import fields

_SUNDAY, _SATURDAY = 0, 6
_MARCH_ONWARD = (31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
LAST = -1


class MonthDay(NamedTuple):
    day: int
    """From 1; or 0 for the last day, -1 for the one before it, and so on."""
    nearest_weekday: bool = False


class Weekday(NamedTuple):
    day: int
    """0 is Sunday, whatever the dialect."""
    nth: int = 0
    """Which one of the month: 1 to 5, LAST, or 0 for each."""


EVERY_DAY = frozenset(MonthDay(day) for day in range(1, 32))
EVERY_WEEKDAY = frozenset(Weekday(day) for day in range(7))


@dataclass(frozen=True)
class DayRule:
    days: frozenset[MonthDay]
    weekdays: frozenset[Weekday]
    either: bool
    months: tuple[int, ...]
    years: tuple[int, ...] | None

    def in_year(self, year: int) -> int:
        """A bit for each day, from 1 January."""
        if self.years is not None and year not in self.years:
            return 0
        # `weekday` counts from Monday, which makes this the weekday of "day 0" from Sunday.
        return _in_year(self, weekday(year, 1, 1), isleap(year))


@lru_cache(maxsize=8192)
def _in_year(rule: DayRule, eve: int, leap: bool) -> int:
    """There are only 14 kinds of year."""
    passed = bits = 0
    for month, length in enumerate((31, 28 + leap, *_MARCH_ONWARD), 1):
        if month in rule.months:
            shape = (eve + passed) % 7, length
            by_date, by_weekday = _by_date(rule.days, *shape), _by_weekday(rule.weekdays, *shape)
            bits |= (by_date | by_weekday if rule.either else by_date & by_weekday) << passed
        passed += length
    return bits


@lru_cache(maxsize=8192)
def _by_date(days: frozenset[MonthDay], eve: int, length: int) -> int:
    bits = 0
    for day, nearest in days:
        day = day if day > 0 else length + day
        if 1 <= day <= length:
            bits |= 1 << (_nearest_weekday(day, (eve + day) % 7, length) if nearest else day) - 1
    return bits


@lru_cache(maxsize=8192)
def _by_weekday(weekdays: frozenset[Weekday], eve: int, length: int) -> int:
    bits = 0
    for day, nth in weekdays:
        each = range((day - eve - 1) % 7, length, 7)
        chosen = each[-1:] if nth == LAST else each[nth - 1 : nth] if nth else each
        bits |= sum(1 << position for position in chosen)
    return bits


def _nearest_weekday(day: int, weekday: int, length: int) -> int:
    # W never leaves the month.
    if weekday == _SATURDAY:
        return day - 1 if day > 1 else day + 2
    if weekday == _SUNDAY:
        return day + 1 if day < length else day - 2
    return day


def read_days(text: str) -> frozenset[MonthDay]:
    days, plain = set(), set()
    for term in dict.fromkeys(text.split(",")):
        if match := re.fullmatch(r"L(?:-([0-9]{1,9}))?(W?)", term.upper()):
            back = int(match[1] or 0)
            if back > 30:
                raise fields.DAY.reject(term, "is before the 1st of any month; write L-1 to L-30")
            days.add(MonthDay(-back, bool(match[2])))
        elif match := re.fullmatch(r"([0-9]+)W", term.upper()):
            days.add(MonthDay(fields.DAY.value(match[1]), nearest_weekday=True))
        else:
            plain.update(fields.DAY.term(term))
    found = frozenset(days.union(map(MonthDay, plain)))
    # Sharing the usual set saves memory, and makes it quick to compare as a cache's key.
    return EVERY_DAY if found == EVERY_DAY else found


def read_weekdays(text: str, dialect: Dialect) -> frozenset[Weekday]:
    field = fields.WEEKDAY[dialect]
    like_quartz = dialect in ("quartz", "aws")
    weekdays: set[Weekday] = set()
    for term in dict.fromkeys(text.split(",")):
        if term.upper() == "L":
            if not like_quartz:
                raise field.reject(term, "names no weekday; write FRIL for the last Friday")
            numbers, nth = [field.high], 0
        elif match := re.fullmatch(r"(\w+)#(.*)", term):
            if match[2] not in ("1", "2", "3", "4", "5"):
                raise field.reject(term, "names no week of a month; write 1 to 5 after #")
            numbers, nth = [field.value(match[1])], int(match[2])
        elif match := re.fullmatch(r"(\w+)[Ll]", term):
            numbers, nth = [field.value(match[1])], LAST
        else:
            numbers, nth = field.term(term), 0
        if nth and like_quartz and "," in text:
            raise field.reject(
                text, f"has # or L in a list, which {dialect} forbids; make a schedule for each"
            )
        weekdays.update(Weekday((number - field.low) % 7, nth) for number in numbers)
    return frozenset(weekdays)
