"""Read, decide, write if nothing changed, else read and decide again: for many changes at once.

A change is a function of a Tx. It may be called several times, so it does no I/O of its own.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from msgspec import Struct, field

from duebell.backends.codec import encode_row
from duebell.backends.store import Check, Delete, Put, Result, Write
from duebell.base.errors import Contended, Unavailable
from duebell.base.time import SECOND
from duebell.engine.context import Context
from duebell.engine.transactions.transaction import Edit, NotLoaded, Snapshot, Tx
from duebell.model.record import Message, Record

T = TypeVar("T")
Change = Callable[[Tx], T]

log = logging.getLogger("duebell")

_CONFLICTS_ALLOWED = 10
_OUTAGES_ALLOWED = 1
# A transaction may hold 4 MB, and a row can reach 330 KB.
_BUNDLE_SIZE = 12
_FIRST_BACKOFF = SECOND // 500


@dataclass
class Commit(Generic[T]):
    results: list[T | Exception]
    """For each change, what it returned or raised."""
    saved: list[Record]


def commit(
    ctx: Context,
    changes: Sequence[Change[T]],
    seen: Snapshot | None = None,
    read_first: Iterable[str] = (),
) -> Commit[T]:
    """Apply each change on its own.

    `seen` saves reads; it may be stale, so give it only for rows that will be written.
    `read_first` lets changes that need a read share one write with those that do not.
    """
    return _CommitLoop(ctx, changes, seen or {}).run(set(read_first))


def try_without_writing(ctx: Context, changes: Sequence[Change[T]]) -> list[T | Exception]:
    """What the changes would return or raise. Nothing is written."""

    def without_edits(change: Change[T], tx: Tx) -> T:
        result = change(tx)
        tx.edits.clear()
        return result

    return commit(ctx, [partial(without_edits, change) for change in changes]).results


def snapshot_of(records: Iterable[Record]) -> Snapshot:
    return {record.key_of(record.id): record for record in records}


def read(ctx: Context, query: Change[T]) -> T:
    return unwrap(commit(ctx, [query]).results[0])


def unwrap(result: T | Exception) -> T:
    if isinstance(result, Exception):
        raise result
    return result


class _Pending(Struct, eq=False):
    position: int
    change: Change[Any]
    result: Any = None
    conflicts: int = 0
    outages: int = 0


class _Bundle(Struct, eq=False):
    """Changes that share a row. They land as one group, rather than conflict with each other."""

    members: list[_Pending] = field(default_factory=list)
    edits: dict[str, Edit] = field(default_factory=dict)


class _CommitLoop(Generic[T]):
    def __init__(self, ctx: Context, changes: Sequence[Change[T]], snapshot: Snapshot) -> None:
        self._ctx = ctx
        self._snapshot = snapshot
        self._all = [_Pending(position, change) for position, change in enumerate(changes)]
        self._saved: list[Record] = []

    def run(self, read_first: set[str]) -> Commit[T]:
        self._refresh(read_first)
        todo = self._all
        while todo:
            bundles, unread, later = self._decide(todo)
            later += self._write(bundles)
            later += self._read(unread)
            todo = sorted(later, key=lambda pending: pending.position)
        return Commit([pending.result for pending in self._all], self._saved)

    def _decide(
        self, todo: list[_Pending]
    ) -> tuple[list[_Bundle], dict[_Pending, list[str]], list[_Pending]]:
        now = self._ctx.clock.now()
        planned: dict[str, Edit] = {}
        owners: dict[str, _Bundle] = {}
        unread, later = {}, []
        for pending in todo:
            tx = Tx(self._ctx, now, self._snapshot, planned)
            try:
                pending.result = pending.change(tx)
            except NotLoaded as need:
                unread[pending] = need.keys
                continue
            except Exception as error:
                pending.result = error
                tx.edits.clear()
            shared = {owners[key] for key in tx.touched if key in owners}
            if not shared and not tx.edits:
                continue
            bundle = shared.pop() if shared else _Bundle()
            if shared or (bundle.edits and len(bundle.edits | tx.edits) > _BUNDLE_SIZE):
                later.append(pending)
                continue
            bundle.members.append(pending)
            for key, edit in tx.edits.items():
                if not (edit.guard and key in planned):
                    planned[key] = bundle.edits[key] = edit
                    owners[key] = bundle
        return list(dict.fromkeys(owners.values())), unread, later

    def _read(self, unread: dict[_Pending, list[str]]) -> list[_Pending]:
        try:
            self._fetch({k for keys in unread.values() for k in keys if k not in self._snapshot})
        except Unavailable as error:
            for pending in unread:
                pending.result = error
            return []
        return list(unread)

    def _fetch(self, keys: set[str]) -> None:
        if keys:
            rows = self._ctx.store.get_many(keys)
            self._snapshot.update({key: rows.get(key) for key in keys})

    def _write(self, bundles: list[_Bundle]) -> list[_Pending]:
        """Returns the changes to decide again."""
        if not bundles:
            return []
        before = {key: self._snapshot[key] for bundle in bundles for key in bundle.edits}
        results = self._ctx.store.write([self._writes(bundle) for bundle in bundles])
        doubtful = {b: r for b, r in zip(bundles, results, strict=True) if r is not Result.WRITTEN}
        self._land([bundle for bundle in bundles if bundle not in doubtful], before)
        if not doubtful:
            return []
        self._back_off(doubtful)
        # What a change only read is stale too, and must not be weighed against a newer row.
        self._snapshot.clear()
        self._refresh({key for bundle in doubtful for key in bundle.edits})
        landed = [bundle for bundle in doubtful if self._has_landed(bundle)]
        self._land(landed, before)
        return [
            pending
            for bundle, result in doubtful.items()
            if bundle not in landed
            for pending in bundle.members
            if _may_try_again(pending, result)
        ]

    def _writes(self, bundle: _Bundle) -> list[Write]:
        writes: list[Write] = []
        for key, edit in bundle.edits.items():
            seen = self._snapshot[key]
            expect = None if seen is None else seen.version
            if edit.record is not None:
                writes.append(Put(encode_row(edit.record), expect))
            else:
                writes.append(Check(key, expect) if edit.guard else Delete(key, expect))
        return writes

    def _back_off(self, bundles: Iterable[_Bundle]) -> None:
        conflicts = max(pending.conflicts for bundle in bundles for pending in bundle.members)
        if conflicts > 1:
            self._ctx.clock.sleep(self._ctx.random.randrange(_FIRST_BACKOFF << min(conflicts, 7)))

    def _refresh(self, keys: set[str]) -> None:
        for key in keys:
            self._snapshot.pop(key, None)
        try:
            self._fetch(keys)
        except Unavailable:
            # The next decision asks for these rows, and hears of the outage then.
            return

    def _has_landed(self, bundle: _Bundle) -> bool:
        """The SDK resends a write whose answer was lost, and it then conflicts with itself."""
        if all(edit == Edit(None) for edit in bundle.edits.values()):
            return all(self._snapshot.get(key, "unread") is None for key in bundle.edits)
        return any(
            edit.record is not None
            and (seen := self._snapshot.get(key))
            and seen.version == edit.record.version
            for key, edit in bundle.edits.items()
        )

    def _land(self, bundles: list[_Bundle], before: Snapshot) -> None:
        changed: list[tuple[Record | None, Record]] = []
        for bundle in bundles:
            for key, edit in bundle.edits.items():
                if not edit.guard:
                    self._snapshot[key] = edit.record
                if edit.record is not None:
                    old = before[key]
                    changed.append((old if isinstance(old, Record) else None, edit.record))
        self._publish(
            [m for old, new in changed if (m := new.message()) and m != (old and old.message())]
        )
        for old_record, record in changed:
            self._saved.append(record)
            self._ctx.observe(old_record, record)

    def _publish(self, messages: list[Message]) -> None:
        if messages and (left := self._ctx.queue.publish(messages, self._ctx.clock.now())):
            log.warning("%d messages were not published; a sweep will send them", len(left))


def _may_try_again(pending: _Pending, result: Result) -> bool:
    if result is Result.CONFLICT:
        pending.conflicts += 1
        pending.result = Contended("the row keeps changing under this request; try again")
    else:
        pending.outages += 1
        pending.result = Unavailable("the store is not taking writes; try again")
    return pending.conflicts <= _CONFLICTS_ALLOWED and pending.outages <= _OUTAGES_ALLOWED
