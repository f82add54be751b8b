"""Where `task.schedule` sends a job: to the engine that runs this process, or else over HTTP."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

from duebell.base import jsontext

if TYPE_CHECKING:
    from duebell.schemas.jobs import JobInfo


class Submitter(Protocol):
    def submit(self, body: Mapping[str, object], *, replace: bool = False) -> JobInfo: ...


class JsonSubmitter(ABC):
    """Goes through JSON, so that a job means exactly what it would over HTTP."""

    def submit(self, body: Mapping[str, object], *, replace: bool = False) -> JobInfo:
        from duebell.schemas.jobs import JobInfo

        return JobInfo.model_validate(jsontext.load(self.submit_json(jsontext.dump(body), replace)))

    @abstractmethod
    def submit_json(self, body: bytes, replace: bool) -> bytes: ...


# For the whole process, so that threads started by a handler see it too.
_bound: list[Submitter] = []


@contextmanager
def bind(submitter: Submitter) -> Iterator[None]:
    _bound.append(submitter)
    try:
        yield
    finally:
        _bound.remove(submitter)


def current_submitter() -> Submitter:
    if _bound:
        return _bound[-1]
    from duebell.sdk.client.client import default_client

    return default_client().jobs
