"""One decision's view of the store. `ledger` does the reading and writing around it."""

from collections.abc import Iterable, Mapping
from typing import TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

from duebell.backends.codec import check_format, decode_row
from duebell.backends.store import Row
from duebell.base.errors import NotFound
from duebell.base.text import quoted
from duebell.base.time import Instant
from duebell.engine.context import Context
from duebell.model.record import Record

R = TypeVar("R", bound=Record)

_LONGEST_ID = 1000

Snapshot = dict[str, Row | Record | None]
"""What was last seen under each key. A row is decoded when a decision first asks for it."""


class NotLoaded(Exception):
    """The decision needs these rows. The ledger reads them and asks again."""

    def __init__(self, keys: list[str]) -> None:
        self.keys = keys


class Edit(Struct, frozen=True):
    """What a key is to hold: a record, nothing, or (for a guard) whatever it holds now."""

    record: Record | None
    guard: bool = False


class Tx:
    """Reads are free of locks; the edits land together, if none of their rows changed meanwhile."""

    def __init__(
        self, ctx: Context, now: Instant, snapshot: Snapshot, planned: Mapping[str, Edit]
    ) -> None:
        self.ctx = ctx
        self.now = now
        self.edits: dict[str, Edit] = {}
        self.touched: set[str] = set()
        self._snapshot = snapshot
        self._planned = planned

    def get(self, kind: type[R], id: str) -> R | None:
        key = kind.key_of(id)
        self.touched.add(key)
        edit = self.edits.get(key) or self._planned.get(key)
        if edit and not edit.guard:
            return cast("R | None", edit.record)
        if key not in self._snapshot:
            raise NotLoaded([key])
        seen = self._snapshot[key]
        if seen is None or self._has_expired(seen):
            return None
        if isinstance(seen, Row):
            seen = self._snapshot[key] = decode_row(seen, kind)
        return cast(R, seen)

    def get_all(self, kind: type[R], ids: Iterable[str]) -> list[R | None]:
        ids = list(ids)
        self.prefetch(map(kind.key_of, ids))
        return [self.get(kind, id) for id in ids]

    def prefetch(self, keys: Iterable[str]) -> None:
        """Have these read in one go."""
        if unread := [k for k in keys if k not in self._snapshot and k not in self._planned]:
            raise NotLoaded(unread)

    def find(self, kind: type[R], id: str) -> R | None:
        """For an id from a URL, which may be longer than any key that the store would accept."""
        return self.get(kind, id) if len(id.encode()) <= _LONGEST_ID else None

    def require(self, kind: type[R], id: str) -> R:
        record = self.find(kind, id)
        if record is None:
            raise NotFound(f"id: there is no {kind.kind} {quoted(id)}")
        return record

    def save(self, record: R) -> R:
        record = replace(record, version=self.ctx.token())
        self._edit(record.key_of(record.id), Edit(record))
        return record

    def create(self, record: R) -> R:
        """Save under an id that nothing else can have, with no read first."""
        self._snapshot.setdefault(record.key_of(record.id), None)
        return self.save(record)

    def delete(self, record: Record) -> None:
        self._edit(record.key_of(record.id), Edit(None))

    def guard(self, kind: type[Record], id: str) -> None:
        """Let the other edits land only if this row is still as it was read."""
        if (key := kind.key_of(id)) not in self.edits:
            self._edit(key, Edit(None, guard=True))

    def _has_expired(self, seen: Row | Record) -> bool:
        # TTL deletes days late.
        return seen.kept_until is not None and seen.kept_until <= self.now

    def _edit(self, key: str, edit: Edit) -> None:
        if key not in self._snapshot and key not in self._planned:
            raise NotLoaded([key])
        seen = self._snapshot.get(key)
        # A change that never read the row must not overwrite a later release's either.
        if isinstance(seen, Row) and not self._has_expired(seen):
            check_format(seen.format, key)
        self.touched.add(key)
        self.edits[key] = edit
