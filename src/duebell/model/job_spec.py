"""A job's terms: what to run, where, and how hard to try."""

from collections.abc import Iterator

from msgspec import Raw, Struct

from duebell.base.jsontext import NULL
from duebell.base.time import HOUR, SECOND, Duration
from duebell.model.record import RELAY_QUEUE

DEFAULT_QUEUE = "default"
# The relay function has 60 seconds.
RELAY_TIMEOUT = 50 * SECOND


class RetryPolicy(Struct, frozen=True):
    attempts: int
    backoff: Duration
    max_backoff: Duration

    def backoff_after(self, attempt: int, jitter: float) -> Duration:
        """Doubles each time. Jitter, from 0 to 1, adds up to a fifth, and never passes the cap."""
        doubled = min(self.backoff << (attempt - 1), self.max_backoff)
        jittered = doubled * (1 + jitter / 5)
        # Jobs at the cap still have to spread out, so there the jitter runs downwards.
        if jittered > self.max_backoff:
            jittered = max(self.max_backoff * (1 - jitter / 5), min(self.backoff, doubled))
        return int(jittered)


DEFAULT_RETRY = RetryPolicy(attempts=4, backoff=10 * SECOND, max_backoff=HOUR)


class RetryTerms(Struct, frozen=True, omit_defaults=True):
    """The parts of a policy that a job or a task chose."""

    attempts: int | None = None
    backoff: Duration | None = None
    max_backoff: Duration | None = None

    def over(self, policy: RetryPolicy) -> RetryPolicy:
        backoff = policy.backoff if self.backoff is None else self.backoff
        return RetryPolicy(
            attempts=self.attempts or policy.attempts,
            backoff=backoff,
            max_backoff=(
                max(policy.max_backoff, backoff) if self.max_backoff is None else self.max_backoff
            ),
        )


class TaskTerms(Struct, frozen=True):
    """What applies where a job is silent."""

    retry: RetryPolicy = DEFAULT_RETRY
    timeout: Duration | None = None


class LimitTerms(Struct, frozen=True, omit_defaults=True):
    key: str
    concurrency: int | None = None
    rate: int | None = None
    per: Duration = SECOND


HIDDEN = "[hidden]"
"""Stands for a header's value in answers."""


class Webhook(Struct, frozen=True, omit_defaults=True):
    url: str
    method: str = "POST"
    headers: tuple[tuple[str, str], ...] = ()


class JobSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    task: str | None = None
    webhook: Webhook | None = None
    queue: str = DEFAULT_QUEUE
    relayed: bool = False
    payload: Raw = NULL
    blob: str | None = None
    """Holds the payload instead, when that is large."""
    group: str | None = None
    retry: RetryTerms | None = None
    timeout: Duration | None = None
    expires_after: Duration | None = None
    limit: LimitTerms | None = None
    needs: "tuple[JobSpec, ...]" = ()
    then: "tuple[JobSpec, ...]" = ()
    on_failure: "tuple[JobSpec, ...]" = ()
    delay: Duration = 0
    """For a job in a chain: how long after it could first start."""

    @property
    def route(self) -> str:
        """The queue that carries the job's message."""
        return RELAY_QUEUE if self.relayed else self.queue

    def blobs(self) -> Iterator[str]:
        if self.blob:
            yield self.blob
        for linked in self.needs + self.then + self.on_failure:
            yield from linked.blobs()
