"""What one change sees of the store, and the edits that it asks for. `commit` does the I/O."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from msgspec.structs import replace

from duebell.backends.codec import check_format, decode_row, stored_size
from duebell.backends.store import Row
from duebell.base.errors import NotFound
from duebell.base.text import quoted
from duebell.base.time import Instant
from duebell.engine.context import Context
from duebell.model.record import Record

R = TypeVar("R", bound=Record)

_LONGEST_ID = 1000
# DynamoDB takes 100 rows and 4 MB at once. These leave room to save one more job, which may bring
# its limit's row and the counts of its chain's 40 blobs.
_FULL_ROWS = 55
FULL_BYTES = 1_500_000

Snapshot = dict[str, Row | Record | None]
"""What was last read under each key. A row is decoded when a change first asks for it."""

Edits = dict[str, Record | None]
"""What each key is to hold. None deletes its row."""


class NotLoaded(Exception):
    """The change asked for rows that have not been read. `commit` reads them and calls it again."""

    def __init__(self, keys: list[str]) -> None:
        self.keys = keys


class Tx:
    """Reads take no lock. The edits are stored together, unless an edited row changed meanwhile.

    A row that is only read is not checked. If a decision must not outlive what it read there,
    save that row too.
    """

    def __init__(
        self,
        ctx: Context,
        now: Instant,
        snapshot: Snapshot,
        planned: Mapping[str, Record | None],
        salt: int = 0,
    ) -> None:
        """`planned` has the edits of earlier changes in the same commit, which this one sees."""
        self.ctx = ctx
        self.now = now
        self.salt = salt
        """For picking among equal rows. A commit's changes share it, until they meet a conflict."""
        self.edits: Edits = {}
        self.touched: set[str] = set()
        self._snapshot = snapshot
        self._planned = planned

    def get(self, kind: type[R], id: str) -> R | None:
        key = kind.key_of(id)
        self.touched.add(key)
        seen: Any
        if key in self.edits or key in self._planned:
            seen = (self.edits if key in self.edits else self._planned)[key]
        elif key not in self._snapshot:
            raise NotLoaded([key])
        elif (seen := self._snapshot[key]) is None or self._has_expired(seen):
            return None
        elif type(seen) is Row:
            seen = self._snapshot[key] = decode_row(seen, kind)
        record: R | None = seen
        return record

    def get_all(self, kind: type[R], ids: Iterable[str]) -> list[R | None]:
        ids = list(ids)
        self.prefetch(map(kind.key_of, ids))
        return [self.get(kind, id) for id in ids]

    def prefetch(self, keys: Iterable[str]) -> None:
        """Have these rows read in one request, where `get` would take one for each."""
        if missing := [k for k in keys if k not in self._snapshot and k not in self._planned]:
            raise NotLoaded(missing)

    def find(self, kind: type[R], id: str) -> R | None:
        """`get` for an id from a URL, which may be longer than any key that the store accepts."""
        return self.get(kind, id) if len(id.encode()) <= _LONGEST_ID else None

    def require(self, kind: type[R], id: str) -> R:
        record = self.find(kind, id)
        if record is None:
            raise NotFound(f"id: there is no {kind.kind} {quoted(id)}")
        return record

    def save(self, record: R) -> R:
        record = replace(record, version=self.ctx.token())
        self._edit(record.key_of(record.id), record)
        return record

    def create(self, record: R) -> R:
        """Save under a random id, which no row can have yet, and so with no read first."""
        self.assume_absent(record.key_of(record.id))
        return self.save(record)

    def assume_absent(self, key: str) -> None:
        """For a random key. A change that made one and then read it would never end."""
        self._snapshot.setdefault(key, None)

    def delete(self, record: Record) -> None:
        self.delete_row(record.key_of(record.id))

    def delete_row(self, key: str) -> None:
        self._edit(key, None)

    @property
    def is_full(self) -> bool:
        """Whether a change that saves many jobs must leave the rest to another write."""
        saved = filter(None, self.edits.values())
        return len(self.edits) >= _FULL_ROWS or sum(map(stored_size, saved)) >= FULL_BYTES

    def _has_expired(self, seen: Row | Record) -> bool:
        # DynamoDB may keep an expired row for days, so reads check the expiry themselves.
        return seen.kept_until is not None and seen.kept_until <= self.now

    def _edit(self, key: str, record: Record | None) -> None:
        # The write is conditional on the stored version, so the row must have been read.
        if key not in self._snapshot and key not in self._planned:
            raise NotLoaded([key])
        seen = self._snapshot.get(key)
        # Decoding checks the format, but a change may overwrite a row that it never decoded.
        if type(seen) is Row and not self._has_expired(seen):
            check_format(seen.format, key)
        self.touched.add(key)
        self.edits[key] = record
