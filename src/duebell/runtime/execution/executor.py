"""The Executor seam: where attempts run. Only the dispatcher's thread calls it."""

import threading
from typing import Protocol

from duebell.base.time import Instant
from duebell.model.attempts.report import Report
from duebell.model.attempts.work import Work
from duebell.model.job_spec import JobSpec, TaskTerms


class Executor(Protocol):
    woken: threading.Event
    """Set when an attempt ends. Setting it cuts `wait` short."""

    def defaults(self, spec: JobSpec) -> TaskTerms | None:
        """A job's default retry policy and timeout, or None if it cannot run here."""

    def start(self, work: Work) -> None: ...

    def collect(self) -> list[tuple[Work, Report, Instant]]:
        """The attempts that have ended since the last call, with how and when."""

    def stop(self, work: Work) -> bool:
        """Interrupt an attempt and drop its report. False if it has just ended by itself."""

    def wait(self, until: Instant) -> None:
        """Block until then, or until `woken` is set."""

    def has_stragglers(self) -> bool:
        """Whether an attempt that was stopped is still running, after a moment to unwind."""

    def close(self) -> None: ...
