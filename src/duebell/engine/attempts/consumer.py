"""What the engine needs to know of the process that will run an attempt."""

from collections.abc import Callable

from msgspec import Struct

from duebell.base.time import Duration, Instant
from duebell.model.job_spec import JobSpec, TaskTerms


class ConsumerConfig(Struct, frozen=True):
    defaults: Callable[[JobSpec], TaskTerms | None]
    """A job's default retry policy and timeout, or None if this consumer cannot run it."""
    default_timeout: Duration
    max_timeout: Duration
    renewable_lease: Duration | None = None
    """A lease this short, which the consumer renews, in place of one as long as the timeout."""
    stops_at: Instant | None = None
    """No attempt may last past this, as Lambda would end it."""
