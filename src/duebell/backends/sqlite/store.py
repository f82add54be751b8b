"""SQLite's dialect. A call commits once, and is on disk when it returns."""

import math
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec import json
from msgspec.structs import replace

from duebell.backends.columns import COLUMNS, add_claimed, to_values
from duebell.backends.shared import Claim, Claimed
from duebell.backends.sql import SqlStore
from duebell.backends.sqlite import schema
from duebell.backends.store import Put, Row, Store, Write
from duebell.base.bulk import batched
from duebell.base.errors import Invalid, Unavailable
from duebell.base.time import Instant
from duebell.model.job_states import State
from duebell.model.queue import QueuePause
from duebell.model.record import FORMAT, Lane, Message

T = TypeVar("T")

_KEYS_PER_READ = 500
_INSERT = f"""
    INSERT INTO rows ({", ".join(COLUMNS)}) VALUES ({", ".join("?" * len(COLUMNS))})
    ON CONFLICT DO NOTHING
"""
# Not numbered, as Python 3.12.0 to 3.12.3 warn of ?1.
_UPDATE = f"UPDATE rows SET {' = ?, '.join(COLUMNS[1:])} = ? WHERE key = ? AND version = ?"
_WANTED = f"""
    FROM rows WHERE route = :queue AND format <= {FORMAT} AND (
        :every OR task IN (SELECT value FROM json_each(:own))
        OR :others <> 'null' AND due <= :strays
            AND task NOT IN (SELECT value FROM json_each(:others))
    )
"""
_DUE = f"""
    SELECT rowid, key, version, format, body, route, due, ticket, CASE WHEN leasable THEN task END
    {_WANTED} AND due <= :now ORDER BY due LIMIT :limit
"""
_NEXT_DUE = f"SELECT due {_WANTED} AND due > :now ORDER BY due LIMIT 1"
_IF_UNCHANGED = "WHERE rowid = ? AND version = ? AND due = ?"
_LEASE = f"""
    UPDATE rows SET version = ?, claim = ?, started_at = ?, lane_at = ?, route = NULL, due = NULL,
        lane = '{Lane.ACTIVE}', state = '{State.RUNNING}', reason = NULL, attempt = attempt + 1
    {_IF_UNCHANGED}
"""
_TAKE = f"UPDATE rows SET due = ? {_IF_UNCHANGED}"
_HIDE = "UPDATE rows SET due = ? WHERE key = ? AND ticket = ? AND route IS NOT NULL"
# The driver takes a microsecond to bind anything but a plain int, float or str, which for a job's
# row is as long as the write. SQLite stores NaN as NULL.
_PLAIN: dict[object, object] = {None: math.nan, False: 0, True: 1}
_PLAIN |= {member: member.value for member in (*Lane, *State)}

_BUSY_PAUSE = 0.005
_LOG_PAGES = 2000
_LOG_BYTES_KEPT = 10 * 2**20
# Pages are 4 KiB. New rows soon fill a little free space, so that much is left in the file.
_FREE_PAGES_KEPT = 256
_FREE_SHARE_KEPT = 0.1
_PAGES_PER_STEP = 256
_STEPS_PER_SHRINK = 16


class SqliteStore(SqlStore):
    is_remote = False

    def __init__(
        self, path: Path | str, *, busy_seconds: float = 1, read_only: bool = False
    ) -> None:
        super().__init__("rows", now="NULL", probe="", skip_locked="")
        self._busy_seconds = busy_seconds
        self._lock = self._reader_lock = threading.Lock()
        self._flushes = True
        try:
            with ExitStack() as opened:
                self._db = self._reader = _connect(path, read_only)
                opened.callback(self._db.close)
                self._use(partial(self._prepare, str(path), read_only))
                if path != ":memory:":
                    self._reader, self._reader_lock = _connect(path, read_only), threading.Lock()
                opened.pop_all()
        except (sqlite3.Error, OSError, Unavailable) as error:
            if isinstance(cause := error.__cause__ or error, Unavailable):
                raise
            raise Unavailable(f"cannot open {path}: {cause}") from error
        self._reader.text_factory = _text

    def _prepare(self, path: str, read_only: bool) -> None:
        version = schema.version_of(self._db, path)
        if read_only:
            if not version:
                raise Invalid(f"{path} holds no scheduler")
            if version == 1:
                self.read_first_schema()
            return
        _make_private(Path(path).resolve())
        schema.migrate(self._db, path)
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES_KEPT}")
        self._db.execute(f"PRAGMA wal_autocheckpoint = {_LOG_PAGES}")
        self._db.execute("PRAGMA synchronous = FULL")
        self._db.execute("PRAGMA cache_size = -32000")

    def close(self) -> None:
        with self._reader_lock:
            self._reader.close()
        with self._lock:
            self._db.close()

    def reserved(self) -> AbstractContextManager[Store]:
        return nullcontext(self)

    def read_trouble(self) -> None:
        return None

    def hide(self, messages: Collection[Message], until: Instant) -> None:
        def transact() -> None:
            with self._begin(flush=False):
                keys = [(until, f"{each.kind}#{each.id}", each.ticket) for each in messages]
                self._db.executemany(_HIDE, keys)

        self._use(transact)

    def scan(self, after: str | None, limit: int) -> list[Row]:
        """A damaged body may be a blob, which no other store would take."""
        rows = super().scan(after, limit)
        return [replace(r, body=_text(r.body)) if isinstance(r.body, bytes) else r for r in rows]

    def shrink(self) -> None:
        """Give up to 16 MiB of free space back to the disk, letting other calls in meanwhile."""
        steps = 0
        while steps < _STEPS_PER_SHRINK and self._use(self._release_pages):
            steps += 1
            time.sleep(_BUSY_PAUSE)
        if steps:
            # The file gets shorter only when its write-ahead log is copied into it.
            self._query("PRAGMA wal_checkpoint(TRUNCATE)", ())

    def _release_pages(self) -> bool:
        [(pages, free)] = self._db.execute("SELECT * FROM pragma_page_count, pragma_freelist_count")
        if free <= max(_FREE_PAGES_KEPT, _FREE_SHARE_KEPT * pages):
            return False
        # `execute` would stop after the first page.
        self._db.executescript(f"PRAGMA incremental_vacuum({_PAGES_PER_STEP})")
        return True

    def _query(self, statement: str, values: Sequence[object]) -> list[tuple[Any, ...]]:
        return self._use(lambda: self._db.execute(statement, values).fetchall())

    def _long_query(self, statement: str, values: Sequence[object]) -> list[tuple[Any, ...]]:
        return self._use(
            lambda: self._reader.execute(statement, values).fetchall(), self._reader_lock
        )

    def _read(self, keys: Collection[str]) -> list[tuple[Any, ...]]:
        found = []
        # Not json_each, which cuts a key short at a NUL.
        for batch in batched(list(keys), _KEYS_PER_READ):
            marks = ",".join("?" * len(batch))
            found += self._query(
                f"SELECT {self.row_columns} FROM rows WHERE key IN ({marks})", batch
            )
        return found

    def _write(self, bundles: Sequence[Sequence[Write]]) -> list[bool]:
        def transact() -> list[bool]:
            with self._begin(flush=True):
                if self._write_all([write for bundle in bundles for write in bundle]):
                    return [True] * len(bundles)
                self._db.rollback()
            with self._begin(flush=True):
                return list(map(self._apply, bundles))

        return self._use(transact)

    def _write_all(self, writes: Sequence[Write]) -> bool:
        """Whether every condition held, as it nearly always does. If not, some may be written."""
        rows: dict[str, list[tuple[object, ...]]] = {_INSERT: [], _UPDATE: []}
        for write in writes:
            if isinstance(write, Put):
                rows[_INSERT if write.expect is None else _UPDATE].append(_bound(write))
            elif self._version(write.key) == write.expect:
                self._db.execute("DELETE FROM rows WHERE key = ?", [write.key])
            else:
                return False
        run = self._db.executemany
        return all(run(sql, each).rowcount == len(each) for sql, each in rows.items() if each)

    def _apply(self, bundle: Sequence[Write]) -> bool:
        holds = all(self._version(write.key) == write.expect for write in bundle)
        return holds and self._write_all(bundle)

    def _version(self, key: str) -> int | None:
        found = self._db.execute("SELECT version FROM rows WHERE key = ?", [key]).fetchone()
        return found[0] if found else None

    def _claim(self, asked: Claim) -> Claimed:
        pauses = [QueuePause.key_of(queue) for pool in asked.pools for queue in pool.queues]
        found = dict.fromkeys(pauses) | self.get_many(pauses)
        claimed = self._use(partial(self._take, asked))
        claimed.rows |= found
        return claimed

    def _take(self, asked: Claim) -> Claimed:
        """Reads first, so that a look which finds nothing takes no write lock."""
        claimed, now, leases, hides = Claimed(), asked.now, [], []
        (terms, until, token), prefix = asked.leases, asked.leases.prefix(now)
        found = self._find_due(asked, claimed.next_due)
        for rowid, key, version, format, body, route, due, ticket, task in found:
            if task in terms:
                row = Row(key, version ^ token, format, body, claim=prefix + terms[task])
                leases.append((row.version, row.claim, now, until, rowid, version, due))
            else:
                row = Row(key, version, format, body)
                hides.append((asked.hidden_until, rowid, version, due))
            add_claimed(claimed, row, route, due, ticket)
        if found:
            # A crash may undo the hiding of a message, so only a lease waits for the disk.
            with self._begin(flush=bool(leases)) as db:
                changed = db.executemany(_LEASE, leases).rowcount
                if changed + db.executemany(_TAKE, hides).rowcount != len(found):
                    # Another process got to one first.
                    db.rollback()
                    return Claimed(next_due={q: now for pool in asked.pools for q in pool.queues})
        return claimed

    def _find_due(self, asked: Claim, next_due: dict[str, Instant]) -> list[tuple[Any, ...]]:
        found: list[tuple[Any, ...]] = []
        own = json.encode(asked.tasks).decode()
        for queues, free in asked.pools:
            for queue in queues:
                others = asked.left_to_others.get(queue)
                values = {
                    "queue": queue,
                    "now": asked.now,
                    "limit": free,
                    "own": own,
                    "every": queue not in asked.left_to_others,
                    "others": json.encode(others).decode(),
                    "strays": asked.strays_due,
                }
                due = self._db.execute(_DUE, values).fetchall()
                found += due
                if not (free := free - len(due)):
                    next_due[queue] = asked.now
                elif following := self._db.execute(_NEXT_DUE, values).fetchone():
                    next_due[queue] = following[0]
        return found

    def _begin(self, *, flush: bool) -> sqlite3.Connection:
        if flush != self._flushes:
            self._db.execute(f"PRAGMA synchronous = {'FULL' if flush else 'NORMAL'}")
            self._flushes = flush
        self._db.execute("BEGIN IMMEDIATE")
        return self._db

    def _use(self, work: Callable[[], T], lock: "threading.Lock | None" = None) -> T:
        """Call `work` with the connection to itself, and again while another program has the file.

        SQLite could do the waiting, but only with the lock held. Each writer would then wait in
        turn, and every reader behind them all.
        """
        deadline = None
        while True:
            try:
                with lock or self._lock:
                    return work()
            except sqlite3.DatabaseError as error:
                busy = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
                deadline = deadline or time.monotonic() + self._busy_seconds
                if not busy or time.monotonic() >= deadline:
                    raise Unavailable(f"the database is unavailable: {error}") from error
            time.sleep(_BUSY_PAUSE)


def _bound(put: Put) -> tuple[object, ...]:
    """For `_INSERT` or `_UPDATE`."""
    key, version, format, body, *rest = to_values(put)
    plain = map(_PLAIN.get, rest, rest)
    if put.expect is None:
        return key, version, format, body, *plain
    return version, format, body, *plain, key, put.expect


def _text(stored: bytes) -> str:
    """A damaged body may not be UTF-8. Spelled as \\xff, which JSON lacks, it stays damaged."""
    return stored.decode(errors="backslashreplace")


def _connect(path: Path | str, read_only: bool) -> sqlite3.Connection:
    if read_only:
        # Even a reader would make a write-ahead log if there is none, and rewrite its index.
        file, mode = Path(path).resolve(), "mode=ro"
        if not Path(f"{file}-wal").exists():
            mode = "immutable=1"
        elif Path(f"{file}-shm").exists():
            mode += "&readonly_shm=1"
        path = f"{file.as_uri()}?{mode}"
    elif path != ":memory:":
        # Not opened if it exists: closing it would drop this process's locks on it.
        with suppress(FileExistsError):
            Path(path).resolve().touch(mode=0o600, exist_ok=False)
    return sqlite3.connect(
        path, timeout=0, isolation_level=None, check_same_thread=False, uri=read_only
    )


def _make_private(path: Path) -> None:
    """The file holds payloads and signing secrets. SQLite gives its other files the same mode."""
    for file in path, Path(f"{path}-wal"), Path(f"{path}-shm"):
        # A mode that shuts others out, such as 0660 for a group, was chosen and stays.
        with suppress(FileNotFoundError, PermissionError):
            if file.is_file() and file.stat().st_mode & 0o007:
                file.chmod(0o600)
