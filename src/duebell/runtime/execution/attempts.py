"""The attempts that are running in this process."""

import threading
from collections import deque
from datetime import UTC, timedelta
from functools import partial

from duebell.base import jsontext
from duebell.base.time import SECOND, Instant, format_duration, load_zone, to_datetime
from duebell.engine.attempts.batch import Ended
from duebell.engine.attempts.consumer import Handlers
from duebell.engine.attempts.finish import should_stop
from duebell.engine.context import Context
from duebell.engine.transactions.commit import commit
from duebell.model.attempts.report import Report
from duebell.model.attempts.run import Run
from duebell.model.attempts.work import Work
from duebell.model.job import Outcome
from duebell.runtime.execution.thread_executor import AttemptThreads, HandlerCall

_CANCEL_CHECK_EVERY = SECOND
_BEGIN_SECONDS = 0.005
_UNWIND_SECONDS = 0.25


class Attempts:
    """Only the dispatcher's thread calls this. `woken` is set when an attempt ends."""

    def __init__(self, ctx: Context, handlers: Handlers, woken: threading.Event) -> None:
        self._ctx = ctx
        self._handlers = handlers
        self._woken = woken
        self.running: dict[Work, HandlerCall] = {}
        self._threads = AttemptThreads()
        self._abandoned: list[HandlerCall] = []
        self._reports: deque[tuple[Work, Report, Instant]] = deque()

    def start(self, work: Work) -> None:
        call = HandlerCall(
            lambda: self._handlers.run(work, self._run(work)), partial(self._end, work)
        )
        self._threads.start(call)
        self.running[work] = call

    def let_begin(self) -> None:
        """Leave the interpreter to the handlers just started. They are due, and a turn is not."""
        self._threads.let_begin(_BEGIN_SECONDS)

    def collect(self, now: Instant) -> list[Ended]:
        """The attempts that have ended or run out of time since the last call."""
        ended = []
        while self._reports:
            work, report, at = self._reports.popleft()
            del self.running[work]
            self._threads.reuse_one()
            ended.append(Ended(work, report if at < work.lease.deadline else _timed_out(work)))
        for work in list(self.running):
            if work.lease.deadline <= now and self.abandon(work):
                ended.append(Ended(work, _timed_out(work)))
        return ended

    def abandon(self, work: Work) -> bool:
        """Interrupt the attempt and free its slot. False if it has just ended by itself."""
        if not self.running[work].abandon():
            return False
        self._abandoned = [call for call in self._abandoned if not call.has_stopped(0)]
        self._abandoned.append(self.running.pop(work))
        return True

    def next_deadline(self) -> Instant | None:
        return min((work.lease.deadline for work in self.running), default=None)

    def has_stragglers(self) -> bool:
        """Whether a timed-out handler is still running, after a moment to unwind."""
        return not all(call.has_stopped(_UNWIND_SECONDS) for call in self._abandoned)

    def close(self) -> None:
        self._threads.retire_idle()

    def _end(self, work: Work, report: Report) -> None:
        self._reports.append((work, report, self._ctx.clock.now()))
        self._woken.set()

    def _run(self, work: Work) -> Run:
        job, clock = work.job, self._ctx.clock
        scheduled_for = to_datetime(job.scheduled_for)
        return Run(
            job_id=job.id,
            task=job.spec.task or "",
            scheduled_for=scheduled_for,
            local_time=scheduled_for.astimezone(
                load_zone(job.origin.timezone) if job.origin else UTC
            ),
            schedule_id=job.schedule_id,
            attempt=job.attempt,
            results=[jsontext.load(result) for result in work.results],
            failure=job.failure,
            idempotency_key=job.idempotency_key,
            read_time_left=lambda: timedelta(
                microseconds=max(work.lease.deadline - clock.now(), 0)
            ),
            read_cancelled=_CancelWatch(self._ctx, work),
        )


class _CancelWatch:
    """Reads the job only when the handler asks, and not too often for a tight loop."""

    def __init__(self, ctx: Context, work: Work) -> None:
        self._ctx = ctx
        self._work = work
        self._next_check = 0
        self._cancelled = False

    def __call__(self) -> bool:
        now = self._ctx.clock.now()
        if not self._cancelled and now >= self._next_check:
            self._next_check = now + _CANCEL_CHECK_EVERY
            [response] = commit(self._ctx, [partial(should_stop, self._work)]).results
            self._cancelled = response is True
        return self._cancelled or now >= self._work.lease.deadline


def _timed_out(work: Work) -> Report:
    allowed = work.lease.deadline - work.job.attempts[-1].started_at
    return Report(Outcome.TIMED_OUT, error=f"Timed out after {format_duration(allowed)}")
