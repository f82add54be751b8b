"""The keyword arguments that describe a job, as the HTTP API names them."""

from typing import TypedDict

from duebell.model.time import DurationLike, TimeLike
from duebell.sdk.retry import Retry


class Terms(TypedDict, total=False):
    queue: str
    group: str | None
    retry: Retry | None
    timeout: DurationLike | None
    expires_after: DurationLike | None


class When(TypedDict, total=False):
    run_at: TimeLike | None
    delay: DurationLike | None
    timezone: str | None


class JobOptions(Terms, When, total=False):
    id: str | None
