"""The store in one SQLite file. A call commits once, and is on disk when it returns."""

import heapq
import sqlite3
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from duebell.backends.store import Entry, Index, Put, Range, Result, Row, Write
from duebell.base.errors import NewerFormat, Unavailable
from duebell.base.log import log
from duebell.base.time import Instant
from duebell.model.record import Places

_APPLICATION_ID = int.from_bytes(b"Bell")
_SCHEMA_VERSION = 1
_KEYS_PER_READ = 500
_COLUMNS = {Index.LANE: "lane", Index.GROUP: "grp", Index.OWNER: "owner", Index.WAIT_LIST: "line"}
_SCHEMA = [
    """CREATE TABLE rows (
        key TEXT PRIMARY KEY, version INTEGER NOT NULL, format INTEGER NOT NULL,
        body TEXT NOT NULL, kept_until INTEGER,
        lane TEXT, lane_at INTEGER, grp TEXT, grp_at INTEGER,
        owner TEXT, owner_at INTEGER, line TEXT, line_at INTEGER
    )""",
    *(
        f"CREATE INDEX by_{index} ON rows ({column}, {column}_at, key) WHERE {column} IS NOT NULL"
        for index, column in _COLUMNS.items()
    ),
    "CREATE INDEX by_expiry ON rows (kept_until) WHERE kept_until IS NOT NULL",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {_SCHEMA_VERSION}",
]
_INSERT = f"INSERT INTO rows VALUES ({', '.join('?' * 13)}) ON CONFLICT DO NOTHING"
_UPDATE = """
    UPDATE rows SET version = ?2, format = ?3, body = ?4, kept_until = ?5,
        lane = ?6, lane_at = ?7, grp = ?8, grp_at = ?9,
        owner = ?10, owner_at = ?11, line = ?12, line_at = ?13
    WHERE key = ?1 AND version = ?14
"""
_NOWHERE = (None, None)


class SqliteStore:
    def __init__(self, path: Path | str, *, busy_seconds: float = 1) -> None:
        self._lock = threading.Lock()
        try:
            self._db = sqlite3.connect(
                path, timeout=busy_seconds, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise Unavailable(f"cannot open {path}: {error}") from error
        try:
            self._prepare(path)
        except BaseException as error:
            self._db.close()
            if isinstance(error.__cause__, sqlite3.Error):
                raise Unavailable(f"cannot open {path}: {error.__cause__}") from error
            raise

    def _prepare(self, path: Path | str) -> None:
        with self._transaction() as db:
            [version] = db.execute("PRAGMA user_version").fetchone()
            [application] = db.execute("PRAGMA application_id").fetchone()
            if application == _APPLICATION_ID:
                if version > _SCHEMA_VERSION:
                    raise NewerFormat(f"{path} was written by a later release of Duebell")
            else:
                if application or version or db.execute("SELECT 1 FROM sqlite_master").fetchone():
                    raise Unavailable(f"{path} is another program's database")
                for statement in _SCHEMA:
                    db.execute(statement)
        with self._connection() as db:
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = FULL")
            db.execute("PRAGMA cache_size = -32000")

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def get_many(self, keys: Collection[str]) -> dict[str, Row]:
        found = []
        wanted = iter(keys)
        with self._connection() as db:
            # Not json_each, which cuts a key short at a NUL.
            while batch := list(islice(wanted, _KEYS_PER_READ)):
                marks = ",".join("?" * len(batch))
                found += db.execute(f"SELECT * FROM rows WHERE key IN ({marks})", batch).fetchall()
        return {values[0]: _to_row(values) for values in found}

    def write(self, groups: Sequence[Sequence[Write]]) -> list[Result]:
        try:
            with self._transaction():
                return [Result.WRITTEN if self._apply(g) else Result.CONFLICT for g in groups]
        except Unavailable as error:
            log.warning("A write failed: %s", error)
            return [Result.UNAVAILABLE] * len(groups)

    def page(
        self,
        index: Index,
        ranges: Sequence[Range],
        *,
        limit: int,
        after: Entry | None = None,
        descending: bool = False,
        shard: int | None = None,
    ) -> list[Entry]:
        column = _COLUMNS[index]
        at = f"{column}_at"
        beyond, within, order = ("<", ">=", "DESC") if descending else (">", "<=", "ASC")
        # One bound at each end, or SQLite may seek to the wrong one and scan from there.
        query = f"""
            SELECT {at}, key FROM rows
            WHERE {column} = ? AND ({at}, key) {beyond} (?, ?) AND {at} {within} ?
            ORDER BY {at} {order}, key {order} LIMIT ?
        """
        pages = []
        with self._connection() as db:
            for partition, since, until in ranges:
                if descending:
                    start, end = min(after or (until + 1, ""), (until + 1, "")), since
                else:
                    start, end = max(after or (since, ""), (since, "")), until
                pages.append(db.execute(query, (partition, *start, end, limit)).fetchall())
        return [Entry(*found) for found in islice(heapq.merge(*pages, reverse=descending), limit)]

    def shards(self) -> int:
        return 1

    def purge(self, now: Instant, limit: int) -> int:
        """Delete expired rows, as DynamoDB's TTL does. Returns how many."""
        expired = "SELECT rowid FROM rows WHERE kept_until <= ? LIMIT ?"
        with self._connection() as db:
            return db.execute(f"DELETE FROM rows WHERE rowid IN ({expired})", (now, limit)).rowcount

    def _apply(self, group: Sequence[Write]) -> bool:
        # Nothing comes before the first write, so its own condition is check enough.
        for write in group[1:]:
            if self._version(write.key) != write.expect:
                return False
        return all(map(self._write_one, group))

    def _write_one(self, write: Write) -> bool:
        if isinstance(write, Put):
            return self._put(write)
        if matches := self._version(write.key) == write.expect:
            self._db.execute("DELETE FROM rows WHERE key = ?", [write.key])
        return matches

    def _put(self, put: Put) -> bool:
        row = put.row
        values: tuple[object, ...] = (row.key, row.version, row.format, row.body, row.kept_until)
        for place in row.places:
            values += place or _NOWHERE
        if put.expect is None:
            return self._db.execute(_INSERT, values).rowcount == 1
        return self._db.execute(_UPDATE, (*values, put.expect)).rowcount == 1

    def _version(self, key: str) -> int | None:
        found = self._db.execute("SELECT version FROM rows WHERE key = ?", [key]).fetchone()
        return found[0] if found else None

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                yield self._db
            except sqlite3.DatabaseError as error:
                raise Unavailable(f"the database is unavailable: {error}") from error

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._connection() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db


def _to_row(values: Sequence[Any]) -> Row:
    key, version, format, body, kept_until = values[:5]
    places = [None if values[i] is None else (values[i], values[i + 1]) for i in (5, 7, 9, 11)]
    return Row(key, version, format, body, Places(*places), kept_until)
