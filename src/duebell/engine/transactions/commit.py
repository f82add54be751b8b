"""The commit loop: optimistic concurrency, for many changes at once.

A *change* is a function of a `Tx`. It reads records, decides, and saves records, all in memory.
The loop repeats three steps until every change has a result:

1. Decide. Call each change on the rows read so far. One that asks for a row that has not been
   read is cut short by `NotLoaded`. Changes that touch the same row are put in one *bundle*, each
   seeing the edits of those before it, so that they do not conflict with each other.
2. Write. Send all bundles in one call. Each is atomic, and is conditional on the versions of the
   rows that it edits. If a condition fails, its changes are decided again on fresh rows.
3. Read. Fetch, in one call, all the rows that the interrupted changes asked for.

So a hundred changes cost about one read and one write. In return, a change must keep three rules:

- It may be called several times, so it does no I/O and changes nothing outside its `Tx`.
- It must never catch `Exception`. That would swallow `NotLoaded`, and the change would go on to
  decide without a row that does exist. Catch the specific error instead.
- It must be safe to apply twice, because a write may be stored and its response lost.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Generic, TypeVar

from msgspec import Struct

from duebell.backends.codec import encode_put
from duebell.backends.store import Delete, Result, Row, Write
from duebell.base.errors import Contended, TooLarge, Unavailable
from duebell.base.log import log
from duebell.base.time import SECOND
from duebell.engine.context import Context
from duebell.engine.transactions.transaction import Edits, NotLoaded, Snapshot, Tx
from duebell.model.record import Message, Record

T = TypeVar("T")
Change = Callable[[Tx], T]


# About 3 seconds of tries. A schedule's row is that hard to win while a backfill's runs go by.
_CONFLICTS_ALLOWED = 30
_OUTAGES_ALLOWED = 1
_FIRST_BACKOFF = SECOND // 500


class Commit(Struct, Generic[T]):
    results: list[T | Exception]
    """For each change, what it returned or raised."""
    saved: list[Record]


def commit(
    ctx: Context,
    changes: Sequence[Change[T]],
    seen: Snapshot | None = None,
    read_first: Iterable[str] = (),
    salt: int | None = None,
) -> Commit[T]:
    """Each change succeeds or fails on its own. Most callers want `apply`, which calls this.

    `seen` has rows that the caller holds already, which saves reading them. They may be stale,
    and only a write finds that out, so give only rows that will be written.
    `read_first` has keys to read before deciding. Changes that need them then share one write with
    those that need no read. A caller that picks such keys by a `new_salt` passes it on.
    """
    if not changes:
        return Commit([], [])
    return _CommitLoop(ctx, changes, seen or {}, salt).run(set(read_first))


def new_salt(ctx: Context) -> int:
    # Some clocks count only whole milliseconds.
    return ctx.clock.now() % 1009


def try_without_writing(ctx: Context, changes: Sequence[Change[T]]) -> list[T | Exception]:
    """What the changes would return or raise."""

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
    """A change, with its latest result and how often its write has failed."""

    position: int
    change: Change[Any]
    result: Any = None
    conflicts: int = 0
    outages: int = 0
    alone: bool = False
    """Its bundle was rejected, and only a write of its own can show whether it was the cause."""


class _Bundle(Struct, eq=False):
    members: list[_Pending]
    edits: Edits

    def has_room(self, pending: _Pending, edits: Edits, size: int) -> bool:
        if pending.alone or self.members[0].alone:
            return False
        room = size - len(self.edits)
        return len(edits) <= room or sum(key not in self.edits for key in edits) <= room


class _CommitLoop(Generic[T]):
    def __init__(
        self, ctx: Context, changes: Sequence[Change[T]], snapshot: Snapshot, salt: int | None
    ) -> None:
        self._ctx = ctx
        self._snapshot = snapshot
        self._all = [_Pending(position, change) for position, change in enumerate(changes)]
        self._saved: list[Record] = []
        self._salt = new_salt(ctx) if salt is None else salt

    def run(self, read_first: set[str]) -> Commit[T]:
        self._refresh(read_first)
        todo = self._all
        while todo:
            bundles, not_loaded, later = self._decide(todo)
            later += self._write(bundles)
            later += self._read(not_loaded)
            todo = sorted(later, key=lambda pending: pending.position)
        return Commit([pending.result for pending in self._all], self._saved)

    def _decide(
        self, todo: list[_Pending]
    ) -> tuple[list[_Bundle], dict[_Pending, list[str]], list[_Pending]]:
        """Returns what to write, the changes that need rows, and those put off for a round."""
        now = self._ctx.clock.now()
        planned: Edits = {}
        bundle_of: dict[str, _Bundle] = {}
        not_loaded, later = {}, []
        for pending in todo:
            tx = Tx(self._ctx, now, self._snapshot, planned, self._salt)
            try:
                pending.result = pending.change(tx)
            except NotLoaded as need:
                not_loaded[pending] = need.keys
                continue
            except Exception as error:
                pending.result = error
                tx.edits.clear()
            # A result that rests on a planned edit holds only if that edit is stored. So even a
            # change that edits nothing joins the bundle, and is decided again if it fails.
            if not planned.keys().isdisjoint(tx.touched):
                bundle, *others = {bundle_of[key] for key in tx.touched if key in bundle_of}
                # It rests on two bundles, of which only one may be stored, or its bundle is full.
                if others or not bundle.has_room(pending, tx.edits, self._ctx.store.bundle_size):
                    later.append(pending)
                    continue
                bundle.members.append(pending)
                bundle.edits |= tx.edits
            elif tx.edits:
                bundle = _Bundle([pending], tx.edits)
            else:
                continue
            for key in tx.edits:
                planned[key], bundle_of[key] = tx.edits[key], bundle
        return list(dict.fromkeys(bundle_of.values())), not_loaded, later

    def _read(self, needs: dict[_Pending, list[str]]) -> list[_Pending]:
        """Returns the changes to decide again."""
        try:
            self._fetch({k for keys in needs.values() for k in keys if k not in self._snapshot})
        except Unavailable as error:
            for pending in needs:
                pending.result = error
            return []
        return list(needs)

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
        self._after_write([bundle for bundle in bundles if bundle not in doubtful], before)
        if not doubtful:
            return []
        self._back_off(doubtful)
        self._salt = new_salt(self._ctx)
        # Rows that a change only read may be stale too. Forget them all, so that no change
        # compares an old row with a fresh one.
        self._snapshot.clear()
        self._refresh({key for bundle in doubtful for key in bundle.edits})
        stored = [bundle for bundle in doubtful if self._was_stored(bundle)]
        self._after_write(stored, before)
        return [
            pending
            for bundle, result in doubtful.items()
            if bundle not in stored
            for pending in bundle.members
            if _may_try_again(pending, result, len(bundle.members))
        ]

    def _writes(self, bundle: _Bundle) -> list[Write]:
        writes: list[Write] = []
        for key, record in bundle.edits.items():
            seen = self._snapshot[key]
            expect = None if seen is None else seen.version
            writes.append(encode_put(record, expect) if record else Delete(key, expect))
        return writes

    def _back_off(self, bundles: Iterable[_Bundle]) -> None:
        conflicts = max(pending.conflicts for bundle in bundles for pending in bundle.members)
        if conflicts > 1:
            self._ctx.clock.sleep(self._ctx.random.randrange(_FIRST_BACKOFF << min(conflicts, 7)))

    def _refresh(self, keys: set[str]) -> None:
        for key in keys:
            self._snapshot.pop(key, None)
        # If the read fails, the changes ask for these rows again, and get the error then.
        with suppress(Unavailable):
            self._fetch(keys)

    def _was_stored(self, bundle: _Bundle) -> bool:
        """Whether a write that seemed to fail was stored after all.

        botocore resends a write whose response was lost, and the copy then fails its condition.
        Versions are random, so a row that has ours was written by us.
        """
        if not any(bundle.edits.values()):
            return all(self._snapshot.get(key, "not read") is None for key in bundle.edits)
        return any(
            record and (seen := self._snapshot.get(key)) and seen.version == record.version
            for key, record in bundle.edits.items()
        )

    def _after_write(self, bundles: list[_Bundle], before: Snapshot) -> None:
        """Send each message that a write has changed, and tell the logs and metrics."""
        changed: list[tuple[Record | None, Record]] = []
        messages: list[Message] = []
        for bundle in bundles:
            for key, record in bundle.edits.items():
                self._snapshot[key] = record
                if record is not None:
                    old = None if isinstance(seen := before[key], Row) else seen
                    changed.append((old, record))
                    if (message := record.message()) and message != (old and old.message()):
                        messages += self._with_warm_up(message, record)
        self._publish(messages)
        for old, record in changed:
            self._saved.append(record)
            self._ctx.observe(old, record)

    def _with_warm_up(self, message: Message, new: Record) -> list[Message]:
        warm_up = new.warm_up() if self._ctx.cold_queues else None
        # One that is overdue is left out, so a schedule that fires every few seconds sends none.
        if (
            warm_up
            and warm_up.queue in self._ctx.cold_queues
            and warm_up.due > self._ctx.clock.now()
        ):
            return [message, warm_up]
        return [message]

    def _publish(self, messages: list[Message]) -> None:
        if messages and (left := self._ctx.queue.publish(messages, self._ctx.clock.now())):
            log.warning("%d messages were not published; a sweep will send them", len(left))


def _may_try_again(pending: _Pending, result: Result, bundled: int) -> bool:
    """Counts the failure, and sets the error that stands if there is no further try."""
    if result is Result.REJECTED:
        pending.alone = True
        pending.result = TooLarge(
            "the change is beyond the store's limits, so repeating it will not help; "
            "the scheduler's log has the store's reason"
        )
        return bundled > 1
    if result is Result.CONFLICT:
        pending.conflicts += 1
        pending.result = Contended("the row keeps changing under this request; try again")
    else:
        pending.outages += 1
        pending.result = Unavailable("the store is not taking writes; try again")
    return pending.conflicts <= _CONFLICTS_ALLOWED and pending.outages <= _OUTAGES_ALLOWED
