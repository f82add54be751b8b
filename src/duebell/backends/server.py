"""A shared store on any server that has sorted indexes and atomic, conditional writes."""

import time
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

from msgspec import Struct

from duebell.backends.columns import (
    COLUMNS,
    INDEX_COLUMNS,
    ROW_COLUMNS,
    ColumnStore,
    to_row,
    to_values,
)
from duebell.backends.server_url import ServerUrl
from duebell.backends.shared import Access
from duebell.backends.store import Entry, Index, Put, Range, Row, Store, Write
from duebell.base.errors import Invalid, NewerFormat, Unavailable
from duebell.base.log import log
from duebell.base.time import Duration, Instant
from duebell.model.record import ENDED_LANES, Message

Values: TypeAlias = Mapping[str, Any]
"""By column. Those that are null may be left out."""

_CALL_SECONDS = 5
# Short, so that a silent connection is replaced well within a lease.
_RESERVED_SECONDS = 2
_POLL_SECONDS = 0.1
# A call that filtered a whole lane would time out, and on Redis would hold up every other.
_FILTERED_AT_ONCE = 2000


class Change(Struct, frozen=True):
    key: str
    expect: int | None
    values: Values | None
    """The columns to set, or None to delete the row."""
    due: Instant | None = None
    """If given, the row's message must still be due then. Only `optimistic` gives it."""


class Span(NamedTuple):
    """A part of an index's partition, which has `low` and stops short of `high`."""

    column: str
    partition: str
    low: Entry
    high: Entry


class Polling:
    """In place of wake-ups, each node looks at the store ten times a second."""

    def send(self, due: Mapping[str, Instant]) -> None:
        pass

    def wait(self, seconds: float) -> None:
        time.sleep(min(seconds, _POLL_SECONDS))


class ServerStore(ColumnStore):
    is_remote = True
    wakeups = Polling()
    driver_errors: ClassVar[tuple[type[Exception], ...]]

    def __init__(self, url: ServerUrl, timeout_seconds: float = _CALL_SECONDS) -> None:
        """It connects at its first call."""
        super().__init__()
        self.url, self.timeout_seconds = url, timeout_seconds
        self._is_down: bool | None = None
        """None until it has been prepared."""

    def prepare(self, access: Access) -> Self:
        """Check the server, and make or migrate the schema. Any number of nodes may do this."""
        with self.calling():
            if access is not Access.READ and (danger := self._danger()):
                raise Invalid(f"{self.url} could lose jobs that it has accepted: {danger}")
            version, migrations = self._version(), self._migrations()
            if version > len(migrations):
                raise NewerFormat(f"{self.url} was set up by a later release of Duebell")
            if not version and access is not Access.CREATE:
                raise Invalid(f"{self.url} holds no scheduler; `duebell serve --db` makes one")
            for migrate in migrations[version:] if access is not Access.READ else ():
                migrate()
        self._is_down = False
        return self

    @contextmanager
    def calling(self) -> Iterator[None]:
        """For every use of the driver."""
        try:
            yield
        except self.driver_errors as error:
            cause = self.url.without_password(" ".join(str(error).split())[:300])
            if self._is_down is None:
                raise Unavailable(f"cannot open {self.url}: {cause}") from None
            if not self._is_down:
                log.error("The database is unavailable (%s); this node will wait for it", cause)
            self._is_down = True
            raise Unavailable(f"the database is unavailable: {cause}") from None
        if self._is_down and self.is_writable:
            self._is_down = False
            log.warning("The database is available again")

    @contextmanager
    def reserved(self) -> Iterator[Store]:
        with closing(type(self)(self.url, _RESERVED_SECONDS)) as store:
            yield store

    def share(self) -> None:
        """Other nodes were never kept out."""

    def shrink(self) -> None:
        """The server uses the space again."""

    def read_trouble(self) -> str | None:
        return None

    def page(
        self,
        index: Index,
        ranges: Sequence[Range],
        *,
        limit: int,
        after: Entry | None = None,
        descending: bool = False,
        shard: int | None = None,
        where: Mapping[str, str] | None = None,
    ) -> list[Entry]:
        entries = []
        for part in ranges:
            (at, key), end = part.bounds(after, descending)
            low = Entry(end, "") if descending else Entry(at, f"{key}\0")
            high = Entry(at, key) if descending else Entry(end + 1, "")
            if low < high:
                span = Span(INDEX_COLUMNS[index], part.partition, low, high)
                entries += self._matching(span, limit, descending, where or {})
        return sorted(entries, reverse=descending)[:limit]

    def scan(self, after: str | None, limit: int) -> list[Row]:
        while keys := self._keys_after(after or "", limit):
            if rows := sorted(self._read(keys)):
                return list(map(to_row, rows))
            after = keys[-1]
        return []

    def hide(self, messages: Collection[Message], until: Instant) -> None:
        tickets = {f"{message.kind}#{message.id}": message.ticket for message in messages}
        self._apply_each(
            Change(row["key"], row["version"], {"due": until})
            for row in self._select(tickets, ("key", "version", "route", "ticket"))
            if row.get("route") and row["ticket"] == tickets[row["key"]]
        )

    def purge(self, now: Instant, limit: int, retention: Duration | None = None) -> int:
        keys = self._expired(now, limit)
        if retention is not None and len(keys) < limit:
            old = [Range(lane, 0, now - retention) for lane in ENDED_LANES]
            keys += [entry.key for entry in self.page(Index.LANE, old, limit=limit - len(keys))]

        def is_over(row: Values) -> bool:
            if row.get("kept_until") is None or row["kept_until"] <= now:
                return row.get("kept_until") is not None
            return row.get("lane") in ENDED_LANES and row["lane_at"] <= now - (retention or now)

        rows = (
            self._select(keys, ("key", "version", "kept_until", "lane", "lane_at")) if keys else []
        )
        return sum(
            self._apply_each(Change(x["key"], x["version"], None) for x in filter(is_over, rows))
        )

    def _matching(
        self, span: Span, limit: int, descending: bool, where: Mapping[str, str]
    ) -> list[Entry]:
        found: list[Entry] = []
        while where and (edge := self._entries(span, 1, descending, {}, _FILTERED_AT_ONCE)):
            lower, upper = span._replace(high=edge[0]), span._replace(low=edge[0])
            near, span = (upper, lower) if descending else (lower, upper)
            found += self._entries(near, limit - len(found), descending, where)
            if len(found) == limit:
                return found
        return found + self._entries(span, limit - len(found), descending, where)

    def _read(self, keys: Collection[str]) -> list[tuple[Any, ...]]:
        return [tuple(map(row.get, ROW_COLUMNS)) for row in self._select(keys, ROW_COLUMNS)]

    def _write(self, bundles: Sequence[Sequence[Write]]) -> list[bool]:
        return self._apply([list(map(_change_of, bundle)) for bundle in bundles])

    def _apply_each(self, changes: Iterable[Change]) -> list[bool]:
        return self._apply(bundles) if (bundles := [[each] for each in changes]) else []

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _danger(self) -> str | None:
        """The server's setting that could lose a write, and what to change it to."""

    @abstractmethod
    def _version(self) -> int:
        """How many migrations the schema has had."""

    @abstractmethod
    def _migrations(self) -> list[Callable[[], object]]:
        """Add to the end. Each must be safe to repeat, and ends by raising the version."""

    @abstractmethod
    def _select(self, keys: Collection[str], columns: Sequence[str]) -> Sequence[Values]: ...

    @abstractmethod
    def _apply(self, bundles: Sequence[Sequence[Change]]) -> list[bool]:
        """Whether each bundle's conditions held. Each is atomic, and durable when this returns."""

    @abstractmethod
    def _entries(
        self, span: Span, limit: int, descending: bool, where: Mapping[str, str], skip: int = 0
    ) -> list[Entry]: ...

    @abstractmethod
    def _keys_after(self, key: str, limit: int) -> list[str]: ...

    @abstractmethod
    def _expired(self, now: Instant, limit: int) -> list[str]: ...


class ServerLocation(NamedTuple):
    url: ServerUrl
    kind: type[ServerStore]

    @property
    def name(self) -> str:
        return self.url.name

    def __str__(self) -> str:
        return str(self.url)

    @contextmanager
    def open(self, access: Access, option: str = "--db") -> Iterator[ServerStore]:
        with closing(self.kind(self.url)) as store:
            yield store.prepare(access)


def _change_of(write: Write) -> Change:
    values = dict(zip(COLUMNS, to_values(write), strict=True)) if isinstance(write, Put) else None
    return Change(write.key, write.expect, values)
