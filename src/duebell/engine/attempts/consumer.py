"""What the engine needs to know of a consumer, and what it hands to one."""

from dataclasses import dataclass
from typing import Protocol

from duebell.base.time import Duration, Instant
from duebell.model.attempts.report import Report
from duebell.model.attempts.run import Run
from duebell.model.attempts.work import Work
from duebell.model.job_spec import JobSpec, TaskTerms


class Handlers(Protocol):
    def defaults(self, spec: JobSpec) -> TaskTerms | None:
        """None if nothing here can run the job."""

    def run(self, work: Work, run: Run) -> Report:
        """Called in a thread of the attempt's own."""


@dataclass(frozen=True, kw_only=True)
class ConsumerConfig:
    handlers: Handlers
    default_timeout: Duration
    max_timeout: Duration
    renewable_lease: Duration | None = None
    """A lease this short, which the consumer renews, in place of one as long as the timeout."""
    stops_at: Instant | None = None
    """No attempt may last past this, as Lambda would end it."""
