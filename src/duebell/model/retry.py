"""How often a failed job is retried, and how long it waits between attempts."""

from msgspec import Struct

from duebell.base.time import HOUR, SECOND, Duration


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


class RetrySpec(Struct, frozen=True, omit_defaults=True):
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
