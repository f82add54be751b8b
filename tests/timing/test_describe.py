import pytest

from duebell.model.recurrence import Calendar, Dst
from tests.timing.timetables import table


@pytest.mark.parametrize(
    ("cron", "text"),
    [
        ("* * * * *", "Every minute"),
        ("* * * * * *", "Every second"),
        ("@hourly", "Every hour"),
        ("@every 90m", "Every 1 hour 30 minutes"),
        ("*/5 9-17 * * 6,0", "Every 5 minutes, between 09:00 and 17:59, on Saturday and Sunday"),
        ("*/25 * * * *", "At minutes 0, 25 and 50, every hour"),
        ("0 9 1 * MON", "At 09:00, on day 1 of the month, and also on Monday"),
        ("0 0 9 1 * MON", "At 09:00, on day 1 of the month, but only on Monday"),
        ("cron(0 9 ? * 6L 2030)", "At 09:00, on the last Friday of the month, in 2030"),
        ("at(2030-05-06T07:08:09)", "At 07:08:09, on 6 May 2030"),
    ],
)
def test_an_expression_is_described(cron, text):
    assert table(cron).description == f"{text} (UTC)"


def test_the_zone_calendar_and_dst_rule_are_described():
    calendar = Calendar("US", weekends=True, on_match="next")
    assert table("TZ=US/Pacific @daily", calendar=calendar, dst=Dst("skip")).description == (
        "At 00:00, every day (US/Pacific). Runs on weekends and US holidays move to the next "
        "working day. A time lost to a clock change is skipped"
    )


@pytest.mark.parametrize(
    ("cron", "note"), [("0 0 */3 * FRI", "Kubernetes"), ("*/75 * * * *", "use an interval")]
)
def test_a_likely_surprise_gets_a_note(cron, note):
    assert note in table(cron).description
