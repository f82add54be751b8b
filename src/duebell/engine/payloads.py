"""Large payloads. Each is written once, to a *blob* row that must outlast its jobs.

A blob is named by a hash of its text, so jobs with the same payload share it. Its expiry is
therefore only ever extended.
"""

from base64 import urlsafe_b64encode
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from typing import TypeVar

from msgspec import Raw
from msgspec.structs import replace

from duebell.base.errors import Unreadable
from duebell.base.jsontext import NULL
from duebell.base.time import DAY, Instant
from duebell.engine.context import Context
from duebell.engine.transactions.commit import Change, commit, read, try_without_writing, unwrap
from duebell.engine.transactions.transaction import Tx
from duebell.model.job import Job
from duebell.model.job_spec import JobSpec
from duebell.model.record import Blob
from duebell.model.schedule import Schedule

R = TypeVar("R", Job, Schedule)

# DynamoDB bills each write by the kilobyte, and a job's row is written at least three times.
_INLINE_BYTES = 1024
_LONGEST_OUTAGE = 30 * DAY
# Extending a blob means writing it again, so each extension buys two weeks.
_SLACK = 14 * DAY


class PayloadWriter:
    """Collects the large payloads of one request, to be written before the rows that name them."""

    def __init__(self, ctx: Context, due: Instant) -> None:
        self._ctx = ctx
        self._blobs: dict[str, Raw] = {}
        self.until = _needed_until(ctx, max(due, ctx.clock.now())) + _SLACK // 2
        """The blobs are kept at least this long."""

    def place(self, payload: Raw) -> tuple[Raw, str | None]:
        """A spec's `payload` and `blob` fields: the payload if it is small, or else a blob's id."""
        if len(payload) <= _INLINE_BYTES:
            return payload, None
        id = urlsafe_b64encode(blake2b(payload, digest_size=24).digest()).decode()
        self._blobs[id] = payload
        return NULL, id

    def write_for(self, change: Change[object]) -> None:
        """Write the blobs that `change` needs, before it is committed.

        A dry run comes first and raises what the change would, so that a rejected request leaves no
        blob behind.
        """
        if self._blobs:
            unwrap(try_without_writing(self._ctx, [change])[0])
            # Blobs are written apart from the change, as a transaction bills each kilobyte twice.
            changes = [partial(self._keep, id) for id in self._blobs]
            for result in commit(self._ctx, changes).results:
                unwrap(result)

    def _keep(self, id: str, tx: Tx) -> None:
        # A damaged row is replaced, or it would block this payload until it expired.
        with suppress(Unreadable):
            if (stored := tx.get(Blob, id)) and (stored.kept_until or 0) >= self.until:
                return
        tx.save(Blob(id=id, json=self._blobs[id], kept_until=self.until + _SLACK // 2))


def load(tx: Tx, spec: JobSpec) -> Raw | None:
    """The job's payload, or None if its blob is gone."""
    if spec.blob is None:
        return spec.payload
    blob = tx.get(Blob, spec.blob)
    return None if blob is None else blob.json


def extend_blobs(tx: Tx, ids: Iterable[str], until: Instant, next_look: Instant) -> Instant:
    """Extend the blobs' expiry if it is too soon after `next_look`, the row's next wake-up.

    `until` is how long they are known to be kept, which usually saves reading them. Returns its new
    value.
    """
    needed = _needed_until(tx.ctx, max(next_look, tx.now))
    if until >= needed:
        return until
    for blob in tx.get_all(Blob, ids):
        if blob is not None and (blob.kept_until or 0) < needed + _SLACK // 2:
            tx.save(replace(blob, kept_until=needed + _SLACK))
    return needed + _SLACK // 2


def _needed_until(ctx: Context, next_look: Instant) -> Instant:
    return next_look + max(ctx.retention, _LONGEST_OUTAGE)


def read_with_payload(ctx: Context, kind: type[R], id: str) -> tuple[R, Raw | None]:
    return read(ctx, lambda tx: (record := tx.require(kind, id), load(tx, record.spec)))
