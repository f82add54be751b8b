"""Records and messages as they are stored and sent, each marked with its format."""

from functools import cache, lru_cache
from typing import TypeVar, cast

import msgspec
from msgspec.structs import force_setattr

from duebell.backends.store import Put, Row
from duebell.base.errors import NewerFormat, Unreadable
from duebell.base.time import Duration, Instant
from duebell.model import job_transitions
from duebell.model.batch import Batch
from duebell.model.group import Group
from duebell.model.job import Job, Lease
from duebell.model.limit import LimitState
from duebell.model.queue import QueuePause
from duebell.model.record import FORMAT, MESSAGE_FORMAT, Message, Record
from duebell.model.retry import RetryPolicy
from duebell.model.schedule import Schedule

R = TypeVar("R", bound=Record)

WITH_MESSAGES: dict[str, type[Record]] = {
    kind.kind: kind for kind in (Job, Schedule, LimitState, Group, QueuePause, Batch)
}

_encoder = msgspec.json.Encoder()


class _Header(msgspec.Struct):
    format: int


def encode_row(record: Record) -> Row:
    body = _encoder.encode(record).decode()
    key = record.key_of(record.id)
    return Row(key, record.version, FORMAT, body, record.places(), record.kept_until)


def stored_size(record: Record) -> int:
    return len(_encoder.encode(record))


def encode_put(record: Record, expect: int | None) -> Put:
    message = record.message()
    return Put(encode_row(record), expect, message, record.columns())


def decode_row(row: Row, kind: type[R]) -> R:
    check_format(row.format, row.key)
    try:
        record: R = _decoder(kind).decode(row.body)
    except msgspec.DecodeError as error:
        raise Unreadable(f"the stored row {row.key} is damaged: {error}", row.key) from None
    return record if row.claim is None else cast(R, _leased(cast(Job, record), row, row.claim))


def encode_terms(retry: RetryPolicy, timeout: Duration, node: str | None = None) -> str:
    return f"{timeout} {retry.attempts} {retry.backoff} {retry.max_backoff}@{node or ''}"


def is_leased_by(row: Row, claim: str) -> bool:
    """Whether the claim gave the row its lease. A write such as a cancel drops the token."""
    token, node = claim.split()[0], _read_claim(claim)[-1]
    if row.claim is not None:
        return row.claim.split()[0] == token
    try:
        job = decode_row(row, Job)
    except (Unreadable, NewerFormat):
        return False
    taken = job.lease and (job.attempts[-1].started_at, job.lease.until, job.lease.node)
    return taken == (*_read_claim(claim)[:2], node)


def _leased(job: Job, row: Row, claim: str) -> Job:
    """The job as it would be stored, had an ordinary write taken the lease."""
    at, until, timeout, retry, node = _read_claim(claim)
    retry = job.spec.retry.over(retry) if job.spec.retry else retry
    lease = Lease(row.version, at + (job.spec.timeout or timeout), until, retry, node=node)
    # It was decoded just now, so it has no other reader, and a copy would cost as much again.
    force_setattr(job, "version", row.version)
    force_setattr(job, "wake_at", None)
    return job_transitions.begin(job, lease, at)


@lru_cache(maxsize=64)
def _read_claim(claim: str) -> tuple[Instant, Instant, Duration, RetryPolicy, str | None]:
    numbers, _, node = claim.partition("@")
    _, at, until, timeout, *policy = map(int, numbers.split())
    return at, until, timeout, RetryPolicy(*policy), node or None


def encode_message(message: Message) -> str:
    fields = msgspec.structs.asdict(message)
    for flag in "alone", "urgent":
        if not fields[flag]:
            del fields[flag]
    return _encoder.encode({"format": MESSAGE_FORMAT, **fields}).decode()


def decode_message(body: str, queue: str | None = None) -> Message:
    """`queue` is where the message was found."""
    try:
        check_format(msgspec.json.decode(body, type=_Header).format, "the message")
        message = msgspec.json.decode(body, type=Message)
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"not a Duebell message: {error}") from None
    if queue not in (None, message.queue):
        raise Unreadable(f"the message is for queue {message.queue!r}")
    return message


@cache
def _decoder(kind: type[R]) -> msgspec.json.Decoder[R]:
    return msgspec.json.Decoder(kind)


def check_format(format: int, what: str) -> None:
    if format > FORMAT:
        raise NewerFormat(f"{what} has format {format}, and this release reads up to {FORMAT}")
