import pytest

from duebell.base.errors import Invalid
from duebell.base.time import SECOND
from tests.timing.timetables import START, at, table, upcoming


@pytest.mark.parametrize(
    ("dialect", "cron", "days"),
    [
        ("unix", "0 8 * * 2", "02-02 02-09 02-16"),
        ("spring", "0 0 8 ? * 2", "02-02 02-09 02-16"),
        ("quartz", "0 0 8 ? * 2", "02-01 02-08 02-15"),
        ("aws", "cron(0 8 ? * 2 *)", "02-01 02-08 02-15"),
        ("aws", "cron(0 8 ? * 2)", "02-01 02-08 02-15"),
        ("unix", "0 8 3 * tuesday", "02-02 02-03 02-09"),
        ("spring", "0 0 8 3 * TUE", "08-03 10-03 04-03"),
        ("unix", "0 8 */2 * TUE", "02-09 02-23 03-09"),
        ("unix", "0 8 10,* * FRI", "02-01 02-02 02-03"),
        ("unix", "0 8 */1 * FRI", "02-05 02-12 02-19"),
        ("unix", "0 8 3 * 5#2", "02-03 02-12 03-03"),
        ("unix", "0 8 * * 3-3", "02-03 02-10 02-17"),
        ("unix", "0 8 * * 7", "02-07 02-14 02-21"),
        ("unix", "0 8 * * 3/2", "02-03 02-05 02-10"),
        ("spring", "0 0 8 * * 3/2", "02-03 02-05 02-07"),
        ("spring", "0 0 8 * * */3", "02-01 02-04 02-07"),
        ("quartz", "0 0 8 ? * */3", "02-03 02-06 02-07"),
        ("unix", "0 8 * * SAT-TUE/2", "02-01 02-06 02-08"),
        ("unix", "0 8 * * 1,5#1", "02-01 02-05 02-08"),
        ("spring", "0 0 8 * * WEDL", "02-24 03-31 04-28"),
        ("quartz", "0 0 8 ? * L", "02-06 02-13 02-20"),
        ("quartz", "0 0 8 L-2 * ?", "02-26 03-29 04-28"),
        ("quartz", "0 0 8 L-30 * ?", "03-01 05-01 07-01"),
        ("quartz", "0 0 8 LW * ?", "02-26 03-31 04-30"),
        ("quartz", "0 0 8 1W 5 ?", "05-03 05-01 05-01"),
        ("quartz", "0 0 8 31W * ?", "03-31 05-31 07-30"),
        ("quartz", "0 0 8 6W,14W * ?", "02-05 02-15 03-05"),
        ("quartz", "0 0 8 9 DEC-FEB ?", "02-09 12-09 01-09"),
        (None, "0 0 8 ? * WED", "02-03 02-10 02-17"),
        (None, "0 8 ? * 4 *", "02-03 02-10 02-17"),
        (None, "0 0 8 ? * 4 2027", "02-03 02-10 02-17"),
        (None, " @Monthly ", "03-01 04-01 05-01"),
    ],
)
def test_days_mean_what_they_mean_in_the_dialect(dialect, cron, days):
    assert upcoming(cron, dialect=dialect, show="%m-%d") == days.split()


@pytest.mark.parametrize(
    ("cron", "times"),
    [
        ("* * * * * *", "00:00:01 00:00:02 00:00:03"),
        ("/25 * * * * ?", "00:00:25 00:00:50 00:01:00"),
        ("50-10/10 3 * * *", "03:00:00 03:10:00 03:50:00"),
        ("7 9-9 * * *", "09:07:00 09:07:00 09:07:00"),
        ("@every 1m30s", "00:01:30 00:03:00 00:04:30"),
        ("rate(25 minutes)", "00:25:00 00:50:00 01:15:00"),
        ("at(2027-06-01T12:34:56)", "12:34:56"),
    ],
)
def test_times_of_day(cron, times):
    assert upcoming(cron, show="%H:%M:%S") == times.split()


def test_leap_days_pass_over_2100():
    assert upcoming("0 0 29 2 *", after="2095-01-01T00:00Z", show="%Y") == ["2096", "2104", "2108"]


def test_years_reach_2199_and_then_end():
    assert upcoming("cron(0 0 1 1 ? 2001,2199)", show="%Y") == ["2199"]


def test_an_expression_that_has_ended_is_not_rejected():
    assert upcoming("at(2020-01-01T00:00:00)") == []


def test_a_prefix_sets_the_zone():
    assert upcoming("CRON_TZ=Asia/Seoul 0 7 * * *", 1) == ["02-02 07:00+0900"]


def test_an_interval_extends_both_ways_from_its_anchor():
    times = table(every=7 * SECOND)
    assert times.interval == 7 * SECOND
    assert times.next_after(at(START) - 10 * SECOND) == at(START) - 7 * SECOND


@pytest.mark.parametrize("timing", [{"cron": "@daily"}, {"every": 86_400 * SECOND}])
def test_start_and_end_are_inclusive(timing):
    bounds = {"start_at": at("2027-02-03T00:00Z"), "end_at": at("2027-02-04T00:00Z")}
    assert upcoming(show="%d", **timing, **bounds) == ["03", "04"]


def test_years_of_seconds_are_counted_exactly():
    times = table("* * * * * *", timezone="Europe/Paris")
    after, until = at(START), at("2077-02-01T00:00Z")
    assert times.count(after, until) == (until - after) // SECOND
    assert times.latest(after, until, 2) == [until - SECOND, until]


@pytest.mark.parametrize(
    ("timing", "message"),
    [
        ({}, "cron: is missing"),
        ({"cron": "@daily", "every": SECOND}, "cron: cannot be combined"),
        ({"every": SECOND - 1}, "every: .*at least 1 second"),
        ({"every": SECOND, "start_at": 2, "end_at": 1}, "end_at: is before start_at"),
        ({"cron": "@daily", "timezone": "localtime"}, "timezone: .*localtime"),
        ({"cron": "TZ=Asia/Seoul @daily", "timezone": "Asia/Tokyo"}, "timezone: .*contradicts"),
        ({"cron": "TZ=Mars @daily"}, "cron: .*Mars"),
        ({"cron": "0 0 8 ? * 2"}, "dialect: .*spring.*Tuesday.*quartz.*Monday"),
        ({"cron": "cron(0 8 * * ? *)", "dialect": "unix"}, "dialect: "),
        ({"cron": "0 0 8 * * *", "dialect": "unix"}, "5 fields, not 6"),
        ({"cron": "0 0 8 ? * ?", "dialect": "quartz"}, r"\? in exactly one"),
        ({"cron": "0 8 * * * /bin/true"}, "no command"),
        ({"cron": " "}, "empty"),
        ({"cron": "1," * 600 + "1 * * * *"}, "over 1000 characters"),
        ({"cron": "0 24 * * *"}, 'hour "24" is out of range'),
        ({"cron": "*/0 * * * *"}, "minute .*step"),
        ({"cron": "1,,2 * * * *"}, "stray comma"),
        ({"cron": "R * * * *"}, "jitter"),
        ({"cron": "0 0 31 4,6 *"}, "never"),
        ({"cron": "cron(0 0 29 2 ? 2027)"}, "never"),
        ({"cron": "0 0 * * 1#6"}, "1 to 5 after #"),
        ({"cron": "0 0 * * L"}, "FRIL"),
        ({"cron": "cron(0 0 ? * 2#1,2#2 *)"}, "in a list"),
        ({"cron": "cron(0 0 1 1 ? 2200)"}, "year"),
        ({"cron": "cron(0 0 1 1 ? 2030-2028)"}, "backwards"),
        ({"cron": "cron(0 0 1 1 ? *"}, "not closed"),
        ({"cron": "@fortnightly"}, "not a known macro"),
        ({"cron": "@every 10ms"}, "at least 1 second"),
        ({"cron": "rate(-1 hours)"}, "positive"),
        ({"cron": "rate(2 weeks)"}, "unit"),
        ({"cron": "at(2027-02-30T00:00:00)"}, "not a valid date"),
        ({"cron": "at(2027-02-03T00:00:00Z)"}, "no offset"),
    ],
)
def test_an_error_names_its_cause(timing, message):
    with pytest.raises(Invalid, match=message):
        table(**timing)
