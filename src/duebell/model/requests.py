"""The requests about jobs."""

from hashlib import blake2b
from typing import Annotated, Any, Literal, Self

import msgspec
from pydantic import Field, SkipValidation, StrictInt, model_validator

from duebell.base import bounds, jsontext
from duebell.base.time import SECOND, Instant, format_duration, in_zone, to_instant
from duebell.model.fields import (
    GroupName,
    Id,
    Moment,
    Name,
    Payload,
    PositiveSpan,
    Request,
    Span,
    Zone,
    reject,
    resolve,
)
from duebell.model.job import Reason, State
from duebell.model.job_spec import DEFAULT_QUEUE, LimitSpec
from duebell.model.retry import RetrySpec
from duebell.model.webhook_requests import WebhookFields

_LINKS = ("needs", "then", "on_failure")


class RetryRequest(Request):
    attempts: Annotated[StrictInt, Field(ge=1, le=bounds.ATTEMPTS)] | None = None
    backoff: Span | None = None
    max_backoff: Span | None = None

    def to_spec(self) -> RetrySpec:
        return RetrySpec(self.attempts, self.backoff, self.max_backoff)


class LimitRequest(Request):
    key: Name
    concurrency: Annotated[StrictInt, Field(ge=1, le=bounds.CONCURRENCY)] | None = None
    rate: Annotated[StrictInt, Field(ge=1, le=bounds.RATE)] | None = None
    per: PositiveSpan | None = None

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        if self.concurrency is None and self.rate is None:
            raise reject("concurrency", "give concurrency, or rate and per, or all three")
        if (self.rate is None) != (self.per is None):
            raise reject("per", 'rate and per go together, such as rate 100 per "1m"')
        return self

    def to_spec(self) -> LimitSpec:
        return LimitSpec(self.key, self.concurrency, self.rate, self.per or SECOND)


class JobBody(WebhookFields):
    """A job with no time and no id."""

    task: Name | None = None
    queue: Name = DEFAULT_QUEUE
    payload: Payload = Field(default_factory=lambda: jsontext.NULL)
    group: GroupName | None = None
    retry: RetryRequest | None = None
    timeout: PositiveSpan | None = None
    expires_after: PositiveSpan | None = None
    limit: LimitRequest | None = None
    needs: "list[LinkedJob] | None" = None
    then: "list[LinkedJob] | None" = None
    on_failure: "list[LinkedJob] | None" = None

    def links(self) -> "dict[str, list[LinkedJob]]":
        return {link: getattr(self, link) or [] for link in _LINKS}

    @model_validator(mode="before")
    @classmethod
    def _count_chain(cls, data: object) -> object:
        # Before its jobs are validated, which for a body full of them would take many seconds.
        if isinstance(data, dict) and (field := next(filter(data.get, _LINKS), None)):
            chain = [data]
            for job in chain:
                if isinstance(job, dict) and len(chain) <= bounds.CHAIN_JOBS:
                    for linked in map(job.get, _LINKS):
                        chain += linked if isinstance(linked, list) else []
            if len(chain) > bounds.CHAIN_JOBS:
                most = bounds.CHAIN_JOBS
                raise reject(field, f"the chain has {len(chain)} jobs or more; {most} is the most")
        return data

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if (self.task is None) == (self.url is None):
            raise reject("task", "is required, or else url; give one of the two")
        if self.timeout and self.timeout > bounds.TIMEOUT:
            raise reject("timeout", f"must be at most {format_duration(bounds.TIMEOUT)}")
        return self

    def fingerprint(self) -> str:
        """Equal for requests that ask for the same thing, however they spell it."""
        fields = _as_asked(self)
        fields.pop("id", None)
        return blake2b(msgspec.json.encode(fields, order="sorted"), digest_size=8).hexdigest()


class LinkedJob(JobBody):
    """A job in a chain."""

    delay: Span | None = None


class DueTime(Request):
    run_at: Moment | None = None
    delay: Span | None = None
    timezone: Zone | None = None

    @model_validator(mode="after")
    def _check_time(self) -> Self:
        if self.run_at is not None:
            if self.delay is not None:
                raise reject("run_at", "give run_at or delay, not both")
            resolve("run_at", self.run_at, self.timezone)
        return self

    def due(self, now: Instant) -> Instant:
        return in_zone(self.run_at, self.timezone) if self.run_at else now + (self.delay or 0)


class JobRequest(DueTime, JobBody):
    id: Id | None = None


def _as_asked(value: Any) -> Any:
    """Leaves defaults out, so that a field added in a later release changes no fingerprint."""
    if isinstance(value, Request):
        return {
            name: _as_asked(getattr(value, name))
            for name in value.model_fields_set
            if getattr(value, name)
            != value.__pydantic_fields__[name].get_default(call_default_factory=True)
        }
    if isinstance(value, list):
        return [_as_asked(item) for item in value]
    if isinstance(value, msgspec.Raw):
        return msgspec.Raw(jsontext.canonical(value))
    return to_instant(value) if getattr(value, "tzinfo", None) else value


class JobBatch(Request):
    # Each job is validated on its own, so that a bad one does not fail the rest.
    jobs: Annotated[list[SkipValidation[JobRequest]], Field(max_length=bounds.BATCH_SIZE)]


class JobPatch(DueTime):
    payload: Payload = Field(default_factory=lambda: jsontext.NULL)

    @property
    def moves(self) -> bool:
        return self.run_at is not None or self.delay is not None

    @property
    def sets_payload(self) -> bool:
        return "payload" in self.model_fields_set

    @model_validator(mode="after")
    def _check_change(self) -> Self:
        if not (self.moves or self.sets_payload):
            raise reject("run_at", "give run_at, delay or payload: there is nothing to change")
        return self


class PageQuery(Request):
    limit: Annotated[int, Field(ge=1, le=bounds.PAGE_SIZE)] = 100
    cursor: str | None = None


class JobFilter(Request):
    task: Name | None = None
    queue: Name | None = None
    group: GroupName | None = None
    schedule_id: Name | None = None
    reason: Reason | None = None
    error: Annotated[str, Field(min_length=1, max_length=1000)] | None = None
    """Part of the error's text."""
    error_group: Annotated[str, Field(max_length=1000)] | None = None
    since: Moment | None = None
    until: Moment | None = None

    @model_validator(mode="after")
    def _check_offsets(self) -> Self:
        for field, moment in ("since", self.since), ("until", self.until):
            if moment and moment.tzinfo is None:
                raise reject(field, f'"{moment}" has no UTC offset; add one, such as Z')
        return self


class JobQuery(PageQuery, JobFilter):
    state: State | None = None
    order: Literal["asc", "desc"] | None = None
