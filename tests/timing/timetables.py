from datetime import datetime

from duebell.base.time import load_zone, to_datetime, to_instant
from duebell.model.recurrence import Timing
from duebell.timing.timetable import timetable

# A Monday.
START = "2027-02-01T00:00Z"


def at(text):
    return to_instant(datetime.fromisoformat(text))


def table(cron=None, anchor=START, **timing):
    return timetable(Timing(cron=cron, **timing), at(anchor))


def walk(times, after, limit, until=None):
    found = []
    while len(found) < limit and (after := times.next_after(after)) is not None:
        if until is not None and after > until:
            break
        found.append(after)
    return found


def upcoming(cron=None, count=3, after=START, show="%m-%d %H:%M%z", **timing):
    times = table(cron, after, **timing)
    zone = load_zone(times.timezone)
    found = walk(times, at(after), count)
    return [to_datetime(time).astimezone(zone).strftime(show) for time in found]
