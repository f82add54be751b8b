import pytest

from duebell.base.errors import Invalid
from duebell.base.time import DAY
from duebell.model.recurrence import Dst
from tests.timing.timetables import table, upcoming

SPRING = {"timezone": "America/Chicago", "after": "2028-03-12T00:00-06:00"}
AUTUMN = {"timezone": "America/Chicago", "after": "2028-11-05T00:00-05:00"}


@pytest.mark.parametrize(
    ("gap", "times"),
    [
        ("shift", ["03-12 03:00-0500", "03-13 02:10-0500"]),
        ("skip", ["03-13 02:10-0500", "03-13 02:40-0500"]),
    ],
)
def test_times_in_a_gap_follow_the_gap_rule(gap, times):
    assert upcoming("10,40 2 * * *", 2, dst=Dst(gap=gap), **SPRING) == times


@pytest.mark.parametrize(
    ("fold", "times"),
    [
        ("first", ["11-05 01:10-0500", "11-05 01:40-0500", "11-06 01:10-0600"]),
        ("second", ["11-05 01:10-0600", "11-05 01:40-0600", "11-06 01:10-0600"]),
        ("both", ["11-05 01:10-0500", "11-05 01:40-0500", "11-05 01:10-0600"]),
    ],
)
def test_times_in_a_fold_follow_the_fold_rule(fold, times):
    assert upcoming("10,40 1 * * *", dst=Dst(fold=fold), **AUTUMN) == times


def test_a_wildcard_follows_real_time():
    assert upcoming("20 * * * *", **SPRING)[1:] == ["03-12 01:20-0600", "03-12 03:20-0500"]
    assert upcoming("20 * * * *", **AUTUMN)[1:] == ["11-05 01:20-0500", "11-05 01:20-0600"]


def test_an_interval_ignores_the_clock_change():
    assert upcoming(count=1, every=DAY, **SPRING) == ["03-13 01:00-0500"]


def test_a_last_run_is_found_in_the_second_pass():
    times = upcoming("at(2028-11-05T01:00:00)", dst=Dst(fold="both"), **AUTUMN)
    assert times == ["11-05 01:00-0500", "11-05 01:00-0600"]


def test_a_run_shifted_past_midnight_joins_the_next_days_run():
    times = upcoming("0 0,23 * * *", 2, "2027-03-27T12:00Z", timezone="America/Nuuk")
    assert times == ["03-28 00:00-0100", "03-28 23:00-0100"]


def test_a_lost_day_is_not_made_up():
    times = upcoming("0 9 * * *", 2, "2011-12-29T00:00-10:00", timezone="Pacific/Apia")
    assert times == ["12-29 09:00-1000", "12-31 09:00+1400"]


def test_a_time_that_is_always_skipped_is_rejected():
    with pytest.raises(Invalid, match="never"):
        table("at(2028-03-12T02:30:00)", timezone="America/Chicago", dst=Dst(gap="skip"))
