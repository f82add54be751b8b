"""A named handler, with the type of its payload."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import update_wrapper
from typing import TYPE_CHECKING, Any, Generic, TypeVar, Unpack, get_type_hints

from msgspec import Raw

from duebell.model.attempts.run import Run
from duebell.model.job_spec import TaskTerms
from duebell.sdk.job_options import JobBody, JobOptions, LinkOptions
from duebell.sdk.payloads import PayloadReader
from duebell.sdk.submitter import current_submitter

if TYPE_CHECKING:
    from duebell.schemas.jobs import JobInfo

P = TypeVar("P")
R = TypeVar("R")


class Task(Generic[P, R]):
    def __init__(
        self,
        name: str,
        handler: Callable[[P, Run], R],
        queue: str,
        terms: TaskTerms,
        isolate: bool = False,
    ) -> None:
        update_wrapper(self, handler)
        self.name = name
        self.queue = queue
        self.isolate = isolate
        self.terms = terms
        """The task's default retry policy and timeout. The public name keeps its spelling."""
        self._handler = handler
        self._reader = PayloadReader(_payload_type(name, handler))

    def __call__(self, payload: P, run: Run) -> R:
        """Call the handler directly, as a unit test would."""
        return self._handler(payload, run)

    def schedule(
        self, payload: P, *, replace: bool = False, **options: Unpack[JobOptions]
    ) -> JobInfo:
        """Create a job for this task. With `replace`, one with the same id gives way to it."""
        return current_submitter().submit({**self.job(payload), **options}, replace=replace)

    def job(self, payload: P, **options: Unpack[LinkOptions]) -> JobBody:
        """Describe a job without creating it: for a chain, a batch or a schedule."""
        return {"task": self.name, "queue": self.queue, "payload": payload, **options}

    def read_payload(self, text: Raw) -> P:
        payload: P = self._reader.read(text)
        return payload


def _payload_type(name: str, handler: Callable[..., object]) -> Any:
    signature = inspect.signature(handler)
    try:
        payload, *_ = signature.bind("payload", "run").arguments
    except TypeError:
        raise TypeError(f"task {name}: its handler must take (payload, run)") from None
    annotation = signature.parameters[payload].annotation
    if annotation is inspect.Parameter.empty:
        return Any

    # Only this annotation is resolved: the others may name what is imported for type checking.
    def holder() -> None: ...

    holder.__annotations__ = {"payload": annotation}
    namespace = getattr(inspect.unwrap(handler), "__globals__", {})
    return get_type_hints(holder, namespace, include_extras=True)["payload"]
