"""Sets of days as the bits of an integer, so that a year is searched in a few operations.

A day is a number, counted from 1 January 1970. Bit 0 stands for the first day of a stated range.
"""

from collections.abc import Callable
from datetime import date
from functools import cache

_EPOCH = date(1970, 1, 1).toordinal()


def to_day(when: date) -> int:
    return when.toordinal() - _EPOCH


def year_of(day: int) -> int:
    return date.fromordinal(day + _EPOCH).year


@cache
def new_year(year: int) -> int:
    return to_day(date(year, 1, 1))


def lowest(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


def window(bits: int, first: int, start: int, end: int) -> int:
    """The days in [start, end), out of bits that begin at the day `first`."""
    moved = bits >> start - first if start >= first else bits << first - start
    return moved & (1 << end - start) - 1


def join_years(of_year: Callable[[int], int], start: int, end: int) -> int:
    """The days in [start, end), out of bits that begin on each 1 January."""
    years = range(year_of(start), year_of(end - 1) + 1)
    return sum(window(of_year(year), new_year(year), start, end) for year in years)
