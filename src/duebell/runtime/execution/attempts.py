"""The attempts that hold this node's slots: their timeouts, and their interruption.

An attempt that is told to stop keeps its slot and its lease until it has really stopped. So it
cannot overlap its own retry, or let its limit be exceeded.
"""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence

from duebell.base.log import log
from duebell.base.time import SECOND, Duration, Instant, format_duration
from duebell.engine.attempts.step import Ended
from duebell.model.attempt import Report, Work
from duebell.model.job_states import Outcome
from duebell.model.notes import Notes
from duebell.runtime.execution.executor import Executor

_CUT_SHORT = Outcome.TIMED_OUT, Outcome.LEASE_LOST
# After the grace, for attempts to stop and for the store to take their outcomes.
_TIME_TO_STOP = 15 * SECOND


class Attempts:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self.running: dict[Work, None] = {}
        """In the order in which they began."""
        self.node_is_stopping = False
        self._give_up_at: Instant = 0
        self._told_to_stop: set[Work] = set()
        self._interrupted: set[Work] = set()
        self._lost: set[Work] = set()
        self._newly_lost: deque[Work] = deque()
        self._cancelled: set[Work] = set()
        self._newly_cancelled: deque[Work] = deque()

    def start(self, works: Sequence[Work]) -> None:
        self._executor.start(works)
        self.running |= dict.fromkeys(works)

    def collect(self, now: Instant) -> list[Ended]:
        """The attempts that have ended since the last call. Stops any that are out of time."""
        while self._newly_lost:
            if (work := self._newly_lost.popleft()) in self.running:
                self._lost.add(work)
                self._told_to_stop.add(work)
                self._executor.abandon(work)
        while self._newly_cancelled:
            if (work := self._newly_cancelled.popleft()) in self.running:
                self._cancelled.update(self._stop([work]))
        ended, extensions = [], self._executor.extensions()
        for end in self._executor.collect():
            work, report, notes = end.work, end.report, end.notes
            del self.running[work]
            if report and end.at >= _deadline(work, extensions):
                report = _timed_out(work, report, notes)
            elif report and report.outcome in _CUT_SHORT and work in self._cancelled:
                report = Report(Outcome.INTERRUPTED, error="Stopped, as its job was cancelled")
            elif report and self.node_is_stopping:
                report = self._excused(work, report)
            if work not in self._lost:
                ended.append(Ended(work.token, report, work.job, notes))
            if work in self._told_to_stop:
                for each in self._told_to_stop, self._interrupted, self._lost, self._cancelled:
                    each.discard(work)
        self._stop(work for work in self.running if _deadline(work, extensions) <= now)
        return ended

    def wind_down(self, now: Instant, grace_ends: Instant, spares_single_attempts: bool) -> Instant:
        """Interrupt what outlasts the grace. Returns when a stopping node should wait no longer."""
        if not self._give_up_at:
            self._executor.announce_stop()
            if self.running:
                log.info("Waiting for running jobs to end; press Ctrl+C to interrupt them now")
        spared = {w for w in self.running if spares_single_attempts and w.lease.retry.attempts == 1}
        late = self._stop(w for w in self.running if w not in spared and now >= grace_ends)
        self._interrupted.update(late)
        for work in late:
            log.warning("Job %s is being interrupted, as this node is stopping", work.job.id)
        if now < grace_ends or spared or late or not self._give_up_at:
            self._give_up_at = now + _TIME_TO_STOP
        return self._give_up_at

    def lose(self, work: Work) -> None:
        """Its lease is gone, so how it ends no longer counts. Any thread may call this."""
        self._newly_lost.append(work)
        self._executor.woken.set()

    def cancel(self, work: Work) -> None:
        """Any thread may call this."""
        self._newly_cancelled.append(work)
        self._executor.woken.set()

    def next_deadline(self) -> Instant | None:
        extensions, told = self._executor.extensions(), self._told_to_stop
        return min((_deadline(w, extensions) for w in self.running if w not in told), default=None)

    def _stop(self, works: Iterable[Work]) -> list[Work]:
        new = [work for work in works if work not in self._told_to_stop]
        for work in new:
            self._told_to_stop.add(work)
            self._executor.stop(work)
        return new

    def _excused(self, work: Work, report: Report) -> Report:
        """A service manager may kill handler processes too, so the loss of one is excused."""
        was_stopped = report.outcome is Outcome.TIMED_OUT and work in self._interrupted
        if not was_stopped and report.outcome is not Outcome.LEASE_LOST:
            return report
        return Report(Outcome.INTERRUPTED, error="Its node was told to stop, and could not wait")


def _deadline(work: Work, extensions: Mapping[Work, Duration]) -> Instant:
    return work.lease.deadline + extensions.get(work, 0)


def _timed_out(work: Work, report: Report, notes: Notes | None) -> Report:
    """Whatever the attempt did after its deadline is dropped, but not how its process died."""
    allowed = work.lease.deadline - work.job.attempts[-1].started_at
    error = f"Timed out after {format_duration(allowed)}"
    if report.outcome is Outcome.LEASE_LOST:
        error += f". {report.error}"
    where = report.traceback or (notes.stack if notes else None)
    return Report(Outcome.TIMED_OUT, error=error, traceback=where, isolate=report.isolate)
