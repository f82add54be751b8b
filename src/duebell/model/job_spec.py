"""A job's spec, which is its options as stored: what to run, where, and how hard to try."""

from msgspec import Raw, Struct

from duebell.base.jsontext import NULL
from duebell.base.time import SECOND, Duration
from duebell.model.record import RELAY_QUEUE, TARGETS_QUEUE
from duebell.model.retry import DEFAULT_RETRY, RetryPolicy, RetrySpec

DEFAULT_QUEUE = "default"
OUTBOX_TASK_PREFIX = "duebell.outbox."
ALERT_TASK_PREFIX = "duebell.alert."
PROBE_TASK = "duebell.probe"
# The relay function has 60 seconds.
RELAY_TIMEOUT = 50 * SECOND


class TaskTerms(Struct, frozen=True):
    """A task's defaults, for options that a job leaves out. The public name keeps its spelling."""

    retry: RetryPolicy = DEFAULT_RETRY
    timeout: Duration | None = None


class LimitSpec(Struct, frozen=True, omit_defaults=True):
    key: str
    concurrency: int | None = None
    rate: int | None = None
    per: Duration = SECOND


HIDDEN = "[hidden]"
"""Stands for a header's value in responses."""


class Webhook(Struct, frozen=True, omit_defaults=True):
    url: str
    method: str = "POST"
    headers: tuple[tuple[str, str], ...] = ()
    by_key: bool = False
    """A key's holder chose the URL, so even a server that needs no keys keeps it from loopback."""


class JobSpec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    task: str | None = None
    webhook: Webhook | None = None
    target: str | None = None
    """The name of a registered target."""
    queue: str = DEFAULT_QUEUE
    relayed: bool = False
    payload: Raw = NULL
    blob: str | None = None
    """The id of the blob that holds the payload instead, when that is large."""
    by_name: bool = False
    """The payload is the job's `kwargs`: an object of the handler's arguments."""
    group: str | None = None
    meta: tuple[tuple[str, str], ...] = ()
    retry: RetrySpec | None = None
    timeout: Duration | None = None
    expires_after: Duration | None = None
    limit: LimitSpec | None = None
    needs: "tuple[JobSpec, ...]" = ()
    then: "tuple[JobSpec, ...]" = ()
    on_failure: "tuple[JobSpec, ...]" = ()
    delay: Duration = 0
    """For a job in a chain: how long after it could first start."""
    is_probe: bool = False
    """The job tests a queue, or pings a monitor. No list, metric or alarm includes it."""
    alert: str | None = None
    """The channel that the job tells. Its failure is a finding of its own, and part of no other."""

    @property
    def route(self) -> str:
        """The queue that carries the job's message."""
        if self.target:
            return TARGETS_QUEUE
        return RELAY_QUEUE if self.relayed else self.queue

    @property
    def label(self) -> str:
        """What operators know this kind of job by: its task, target, webhook's host or queue."""
        if self.webhook:
            return self.webhook.url.split("/")[2].partition("?")[0].rpartition("@")[2]
        return self.task or self.target or f"queue {self.queue}"

    @property
    def is_internal(self) -> bool:
        return self.is_probe or self.alert is not None

    @property
    def drains_outbox(self) -> bool:
        """Such a job runs every minute, nearly always finds nothing, and is of no interest then."""
        return (self.task or "").startswith(OUTBOX_TASK_PREFIX)

    def blobs(self) -> list[str]:
        named = [self.blob] if self.blob else []
        for linked in self.needs + self.then + self.on_failure:
            named += linked.blobs()
        return named
