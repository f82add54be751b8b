"""Times on the grid `anchor + k * every`, with or without a calendar."""

from collections.abc import Iterator
from dataclasses import dataclass

from duebell.base.time import DAY, Duration, Instant
from duebell.model.recurrence import Dst
from duebell.timing.workdays import Workdays
from duebell.timing.zones import MARGIN, Span, spans


@dataclass(frozen=True)
class Grid:
    anchor: Instant
    every: Duration

    def between(self, start: Instant, end: Instant, shift: Duration = 0) -> range:
        return range(start + (self.anchor + shift - start) % self.every, end, self.every)

    def first(self, start: Instant, end: Instant) -> Instant | None:
        times = self.between(start, end)
        return times[0] if times else None

    def count(self, start: Instant, end: Instant) -> int:
        return len(self.between(start, end))


@dataclass(frozen=True)
class WorkdayGrid:
    grid: Grid
    zone: str
    dst: Dst
    workdays: Workdays

    def first(self, start: Instant, end: Instant) -> Instant | None:
        while start < end:
            start = self._skip_ahead(start, end)
            stop = min(start + DAY, end)
            if firsts := [times[0] for times in self._ranges(start, stop) if times]:
                return min(firsts)
            start = stop
        return None

    def count(self, start: Instant, end: Instant) -> int:
        # Ranges of one step share times only if they share a phase.
        counted_to: dict[int, Instant] = {}
        total = 0
        for times in sorted(filter(None, self._ranges(start, end)), key=lambda times: times[0]):
            phase = times[0] % times.step
            first = max(times[0], counted_to.get(phase, times[0]))
            total += len(range(first, times.stop, times.step))
            counted_to[phase] = max(first, times[-1] + times.step)
        return total

    def _skip_ahead(self, start: Instant, end: Instant) -> Instant:
        """Pass over days that can hold no run, so that a long interval is not searched daily."""
        if not self.workdays.direction:
            return self.grid.between(start, end).start
        if self.grid.every < 7 * DAY:
            return start
        source = self.grid.between(self._working_day_before(start), end).start
        return max(start, self._working_day_before(min(source, end)))

    def _working_day_before(self, time: Instant) -> Instant:
        # The margins cover any offset from UTC.
        return self.workdays.on_or_before((time - MARGIN) // DAY) * DAY - MARGIN

    def _ranges(self, start: Instant, end: Instant) -> Iterator[range]:
        """Every run in [start, end), some of them more than once."""
        for span in spans(self.zone, start, end):
            low, high = span.start + span.offset, span.end + span.offset
            for day, early, late in self._working_parts(low, high):
                yield self.grid.between(early - span.offset, late - span.offset)
                if span.keeps(self.dst):
                    yield from self._moved(day, early, late, span.offset)
            if self._makes_up(span):
                yield range(span.start, span.start + 1, self.grid.every)

    def _makes_up(self, span: Span) -> bool:
        missing = span.made_up(self.dst)
        return missing is not None and any(
            any(self._moved(*part, span.offset)) for part in self._working_parts(*missing)
        )

    def _working_parts(self, low: int, high: int) -> Iterator[tuple[int, int, int]]:
        for day in range(low // DAY, (high - 1) // DAY + 1):
            if not self.workdays.is_off(day):
                yield day, max(low, day * DAY), min(high, (day + 1) * DAY)

    def _moved(self, day: int, early: int, late: int, offset: Duration) -> Iterator[range]:
        """The runs of days off that land on this day's wall times [early, late)."""
        for source in self.workdays.moved_to(day):
            days = (day - source) * DAY
            for span in spans(self.zone, early - days - MARGIN, late - days + MARGIN):
                shift = days + span.offset - offset
                start = max(early - offset, span.start + shift)
                yield self.grid.between(start, min(late - offset, span.end + shift), shift)
