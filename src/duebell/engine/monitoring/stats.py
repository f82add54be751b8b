"""Count ended jobs into per-minute tallies, and read those back."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from duebell.backends.store import Entry, Index, Range
from duebell.base.time import DAY, HOUR, MINUTE, SECOND, Duration, Instant
from duebell.engine.context import Context
from duebell.engine.cursors import id_of
from duebell.engine.transactions.commit import commit, read, unwrap
from duebell.engine.transactions.transaction import Tx
from duebell.model.job import Job
from duebell.model.record import Lane
from duebell.model.stats import SWEEP_HEARTBEAT_ID, HourStats, SweepHeartbeat, Tally

# A job that takes longer than this to show in its lane is left out of the tallies.
_INDEX_LAG = 5 * SECOND
_COUNTED_PER_LANE = 20_000
_HOURS_PER_WRITE = 24
_SAMPLED_PER_TICK = 100
_KEPT = 8 * DAY
_ONE = {
    Lane.SUCCEEDED: Tally(succeeded=1),
    Lane.DEAD: Tally(dead=1),
    Lane.CANCELLED: Tally(cancelled=1),
}


def roll_up(ctx: Context) -> None:
    """Count the jobs that ended since the last roll-up, and write the sweep heartbeat.

    If two sweeps overlap, only the first to commit counts, so no job is counted twice.
    """
    now = ctx.clock.now()
    heartbeat = read(ctx, lambda tx: tx.get(SweepHeartbeat, SWEEP_HEARTBEAT_ID))
    after = Entry(*heartbeat.counted_to) if heartbeat else Entry(0, "")
    end, ended = _read_ended(ctx, after, Entry(now - _INDEX_LAG, ""))
    minutes: dict[int, Tally] = defaultdict(Tally)
    for entry, lane in ended:
        minutes[entry.at // MINUTE] += _ONE[lane]
    sample = [entry for entry, _ in ended[:: len(ended) // _SAMPLED_PER_TICK + 1]]
    lateness = commit(ctx, [partial(_lateness, id_of(entry)) for entry in sample]).results
    for entry, late in zip(sample, lateness, strict=True):
        if isinstance(late, int):
            minutes[entry.at // MINUTE] += Tally(sampled=1, lateness_sum=late, lateness_max=late)
    unwrap(commit(ctx, [partial(_add, after, max(after, end), minutes)]).results[0])


def series(
    ctx: Context, step: Duration, count: int
) -> tuple[dict[Instant, Tally], SweepHeartbeat | None]:
    """Tallies for the last `count` steps, keyed by each step's start, and the sweep heartbeat."""
    first = (ctx.clock.now() // step - count + 1) * step
    hours = [HourStats.id_at(t) for t in range(first, first + step * count + HOUR, HOUR)]
    rows, heartbeat = read(
        ctx, lambda tx: (tx.get_all(HourStats, hours), tx.get(SweepHeartbeat, SWEEP_HEARTBEAT_ID))
    )
    points = dict.fromkeys(range(first, first + step * count, step), Tally())
    for row in filter(None, rows):
        for minute, tally in row.minutes.items():
            if (at := minute * MINUTE // step * step) in points:
                points[at] += tally
    return points, heartbeat


def _read_ended(ctx: Context, after: Entry, end: Entry) -> tuple[Entry, list[tuple[Entry, Lane]]]:
    """Read ended jobs' index entries, up to a position that all three lanes have reached.

    Returns that position and the entries. No rows are read.
    """
    ended = []
    for lane in _ONE:
        ranges = [Range(lane, 0, end.at)]
        entries = ctx.store.page(Index.LANE, ranges, limit=_COUNTED_PER_LANE, after=after)
        ended += [(entry, lane) for entry in entries]
        if len(entries) == _COUNTED_PER_LANE:
            end = min(end, entries[-1])
    if ended:
        end = min(end, Entry(min(ended)[0].at + _HOURS_PER_WRITE * HOUR, ""))
    return end, sorted(item for item in ended if item[0] <= end)


def _lateness(id: str, tx: Tx) -> Duration | None:
    job = tx.get(Job, id)
    if job is None or not job.attempts or job.attempts[-1].started_at < job.run_at:
        return None
    return job.attempts[-1].started_at - job.run_at


def _add(after: Entry, end: Entry, minutes: Mapping[int, Tally], tx: Tx) -> None:
    hours: dict[str, dict[int, Tally]] = defaultdict(dict)
    for minute, tally in minutes.items():
        hours[HourStats.id_at(minute * MINUTE)][minute] = tally
    tx.prefetch([SweepHeartbeat.key_of(SWEEP_HEARTBEAT_ID), *map(HourStats.key_of, hours)])
    heartbeat = tx.get(SweepHeartbeat, SWEEP_HEARTBEAT_ID)
    if heartbeat is not None and heartbeat.counted_to != after:
        return
    for id, more in hours.items():
        row = tx.get(HourStats, id)
        had = row.minutes if row else {}
        summed = had | {minute: had.get(minute, Tally()) + more[minute] for minute in more}
        tx.save(HourStats(id=id, minutes=summed, kept_until=tx.now + _KEPT))
    total = sum(minutes.values(), heartbeat.total if heartbeat else Tally())
    tx.save(SweepHeartbeat(id=SWEEP_HEARTBEAT_ID, swept_at=tx.now, counted_to=end, total=total))
