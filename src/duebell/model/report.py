"""What a consumer has to say about an attempt."""

import traceback
from typing import Self

from msgspec import Raw, Struct

from duebell.model.job import Outcome
from duebell.model.jsontext import NULL
from duebell.model.time import Duration


class Report(Struct, frozen=True):
    outcome: Outcome
    result: Raw = NULL
    error: str | None = None
    traceback: str | None = None
    wait: Duration | None = None
    """Before the next attempt, in place of the backoff."""

    @classmethod
    def of_exception(cls, error: BaseException) -> Self:
        summary = "".join(traceback.format_exception_only(error))
        # The summary closes the traceback as well, and once is enough.
        frames = "".join(traceback.format_exception(error)).removesuffix(summary)
        return cls(Outcome.FAILED, error=summary.strip(), traceback=frames.rstrip() or None)
