"""The retry options that a user gives to a task or a job."""

from dataclasses import dataclass

from duebell.base import bounds
from duebell.base.time import Duration, DurationLike, parse_duration
from duebell.model.retry import DEFAULT_RETRY, RetryPolicy, RetrySpec


@dataclass(frozen=True)
class Retry:
    """How often to try. What a job leaves out comes from its task, then from the defaults."""

    attempts: int | None = None
    """The most attempts to make, counting the first."""
    backoff: DurationLike | None = None
    """The wait after the first failure. It doubles after each."""
    max_backoff: DurationLike | None = None

    def __post_init__(self) -> None:
        if self.attempts is not None and self.attempts not in range(1, bounds.ATTEMPTS + 1):
            raise ValueError(f"attempts: must be a whole number from 1 to {bounds.ATTEMPTS}")
        self.policy()

    def policy(self) -> RetryPolicy:
        backoff, most = _read("backoff", self.backoff), _read("max_backoff", self.max_backoff)
        return RetrySpec(self.attempts, backoff, most).over(DEFAULT_RETRY)


def _read(field: str, value: DurationLike | None) -> Duration | None:
    try:
        return None if value is None else parse_duration(value)
    except ValueError as error:
        raise ValueError(f"{field}: {error}") from None
