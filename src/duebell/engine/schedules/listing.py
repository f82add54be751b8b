"""Read schedules, and preview their times."""

from duebell.backends.store import Entry, Index, Range
from duebell.base.time import Instant, to_datetime
from duebell.engine.context import Context
from duebell.engine.pagination import Page, list_records
from duebell.engine.schedules.save import load_timetable
from duebell.model.recurrence import Timing
from duebell.model.schedule import ALL_SCHEDULES, Schedule
from duebell.schemas.fields import require_zone
from duebell.schemas.schedules import ScheduleQuery
from duebell.schemas.timing import Preview, PreviewRequest


def list_schedules(ctx: Context, query: ScheduleQuery) -> Page[Schedule]:
    def matches(schedule: Schedule) -> bool:
        return (
            schedule.id.startswith(query.prefix or "")
            and query.group in (None, schedule.definition.group)
            and query.state in (None, schedule.state)
            and query.owner in (None, schedule.owner)
        )

    # They are sorted by id, and no id has a character below " " or above "~".
    prefix = Schedule.key_of(query.prefix or "")
    if not (prefix.isascii() and prefix.isprintable()):
        return Page([], None)
    start = Entry(0, prefix[:-1] + chr(ord(prefix[-1]) - 1) + "~") if query.prefix else None
    window = (start, Entry(0, f"{prefix}~"))
    return list_records(
        ctx, Schedule, Index.OWNER, [Range(ALL_SCHEDULES)], query, matches, window=window
    )


def preview(now: Instant, request: PreviewRequest) -> Preview:
    timing = request.timing(Timing())
    after = require_zone("after", request.after, request.timezone) if request.after else now
    times = load_timetable(timing, after if timing.start_at is None else timing.start_at)
    upcoming = list(map(to_datetime, times.upcoming(after, request.count)))
    return Preview(next=upcoming, description=times.description)
