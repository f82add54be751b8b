"""The attempts that hold this node's slots, and their timeouts."""

from duebell.base.time import Instant, format_duration
from duebell.engine.attempts.batch import Ended
from duebell.model.attempts.report import Report
from duebell.model.attempts.work import Work
from duebell.model.job import Outcome
from duebell.runtime.execution.executor import Executor


class Attempts:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self.running: dict[Work, Instant] = {}
        """When the lease of each one ends."""

    def start(self, work: Work) -> None:
        self._executor.start(work)
        self.running[work] = work.lease.until

    def collect(self, now: Instant) -> list[Ended]:
        """The attempts that have ended or run out of time since the last call."""
        ended = []
        for work, report, at in self._executor.collect():
            del self.running[work]
            ended.append(Ended(work, report if at < work.lease.deadline else _timed_out(work)))
        for work in list(self.running):
            if work.lease.deadline <= now and self.abandon(work):
                ended.append(Ended(work, _timed_out(work)))
        return ended

    def abandon(self, work: Work) -> bool:
        """Interrupt the attempt and free its slot. False if it has just ended by itself."""
        if stopped := self._executor.stop(work):
            del self.running[work]
        return stopped


def _timed_out(work: Work) -> Report:
    allowed = work.lease.deadline - work.job.attempts[-1].started_at
    return Report(Outcome.TIMED_OUT, error=f"Timed out after {format_duration(allowed)}")
