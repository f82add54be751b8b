"""The Executor seam: where attempts run. Unless a method says otherwise, only the dispatcher
calls it.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from duebell.base.clock import Clock
from duebell.base.time import SECOND, Duration, Instant
from duebell.model.attempt import Report, Work
from duebell.model.job import Job
from duebell.model.job_spec import JobSpec, TaskTerms
from duebell.model.monitoring.worker import Worker
from duebell.model.notes import Notes


class Finished(Struct, frozen=True):
    work: Work
    report: Report | None
    """None if its handler was never called."""
    at: Instant
    notes: Notes | None = None


class Gate(NamedTuple):
    """Something scarce that an attempt needs besides a slot, such as a process or a host."""

    kind: str
    name: str = ""


class Executor(ABC):
    def __init__(self, clock: Clock, woken: threading.Event | None = None) -> None:
        self.clock = clock
        self.woken = woken or threading.Event()
        """Set when there is something to collect. Setting it cuts `wait` short."""

    @abstractmethod
    def defaults(self, spec: JobSpec) -> TaskTerms | None:
        """A job's default retry policy and timeout, or None if it cannot run here."""

    @abstractmethod
    def start(self, works: Sequence[Work]) -> None: ...

    @abstractmethod
    def stop(self, work: Work) -> None:
        """Interrupt an attempt. It is collected, like any other, once it has really stopped."""

    @abstractmethod
    def collect(self) -> list[Finished]:
        """The attempts that have ended since the last call."""

    @abstractmethod
    def close(self) -> None: ...

    def ready_tasks(self) -> Mapping[str, TaskTerms]:
        """The tasks that it could start any number of at once, with their defaults."""
        return {}

    def abandon(self, work: Work) -> None:
        """`stop`, for an attempt whose lease is gone."""
        self.stop(work)

    def announce_stop(self) -> None:  # noqa: B027 (it is optional)
        """Tell the handlers that this node is stopping."""

    def notes(self) -> Mapping[Work, Notes]:
        """Of the running attempts that have any. Any thread may call this."""
        return {}

    def extensions(self) -> Mapping[Work, Duration]:
        """How long attempts have been frozen, which does not count against their timeouts."""
        return {}

    def gate(self, job: Job) -> Gate | None:
        """What the job must wait for, before it is leased and its timeout starts to count."""
        return None

    def room(self, gate: Gate) -> int:
        """How many more attempts could pass this gate now."""
        return 0

    def prepare_for(self, waiting: Mapping[Gate, int]) -> None:  # noqa: B027 (it is optional)
        """Told how many jobs wait at each gate, in case it can make room for them."""

    def enforce_leases(self, ends: Mapping[Work, Instant]) -> None:  # noqa: B027 (optional too)
        """Told often, from another thread, when the running attempts' leases end.

        If it can, it freezes each attempt by then, even if this process has stalled, and lets it
        go on once it is told a later time.
        """

    def wait(self, until: Instant) -> None:
        """Block until then, or until `woken` is set."""
        if (left := until - self.clock.now()) > 0:
            self.woken.wait(left / SECOND)

    def has_stragglers(self) -> bool:
        """Whether it has given up on stopping an attempt, which is still running."""
        return False

    def tasks(self) -> list[str]:
        """The names that it has handlers for, if it keeps such a list."""
        return []

    def has_fallback(self) -> bool:
        """Whether it also runs tasks that it does not list."""
        return False

    def describe(self, worker: Worker) -> Worker:
        """Add its troubles to a heartbeat. Any thread may call this."""
        return worker
