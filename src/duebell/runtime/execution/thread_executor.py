"""The executor that runs each attempt in a thread of this process."""

import threading
from collections import deque
from collections.abc import Iterable

from duebell.base.time import SECOND, Instant
from duebell.engine.context import Context
from duebell.model.attempts.report import Report
from duebell.model.attempts.work import Work
from duebell.model.job_spec import JobSpec, TaskTerms
from duebell.runtime.execution.run import describe_run
from duebell.runtime.execution.threads import AttemptThreads, HandlerCall
from duebell.targets.base import Target
from duebell.targets.router import kind_of

_BEGIN_SECONDS = 0.005
_UNWIND_SECONDS = 0.25


class ThreadExecutor:
    def __init__(self, ctx: Context, targets: Iterable[Target]) -> None:
        self._ctx = ctx
        self._targets = {type(target): target for target in targets}
        self._threads = AttemptThreads()
        self._calls: dict[Work, HandlerCall] = {}
        self._stopped: list[HandlerCall] = []
        self._reports: deque[tuple[Work, Report, Instant]] = deque()
        self.woken = threading.Event()

    def defaults(self, spec: JobSpec) -> TaskTerms | None:
        target = self._targets.get(kind_of(spec))
        return target.defaults(spec) if target else None

    def start(self, work: Work) -> None:
        def deliver() -> Report:
            return self._targets[kind_of(work.job.spec)].deliver(
                work, describe_run(self._ctx, work)
            )

        def report(report: Report) -> None:
            self._reports.append((work, report, self._ctx.clock.now()))
            self.woken.set()

        self._calls[work] = HandlerCall(deliver, report)
        self._threads.start(self._calls[work])

    def collect(self) -> list[tuple[Work, Report, Instant]]:
        ended = [self._reports.popleft() for _ in range(len(self._reports))]
        for work, _, _ in ended:
            del self._calls[work]
            self._threads.reuse_one()
        return ended

    def stop(self, work: Work) -> bool:
        if not self._calls[work].abandon():
            return False
        self._stopped = [call for call in self._stopped if not call.has_stopped(0)]
        self._stopped.append(self._calls.pop(work))
        return True

    def wait(self, until: Instant) -> None:
        # Handlers that have just been started are due now, so they get the interpreter first.
        self._threads.let_begin(_BEGIN_SECONDS)
        if (left := until - self._ctx.clock.now()) > 0:
            self.woken.wait(left / SECOND)

    def has_stragglers(self) -> bool:
        return not all(call.has_stopped(_UNWIND_SECONDS) for call in self._stopped)

    def close(self) -> None:
        self._threads.retire_idle()
