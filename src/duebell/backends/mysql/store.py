"""MySQL's and MariaDB's dialect. A write locks its rows, checks them, and commits."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any, TypeVar

import pymysql
from pymysql.constants import ER
from pymysql.cursors import Cursor

from duebell.backends.columns import SWEPT_LANES
from duebell.backends.mysql.connections import Connections, is_lost_race, options_of, run
from duebell.backends.mysql.schema import MIGRATIONS
from duebell.backends.optimistic import DUE_COLUMNS, Leasing, OptimisticStore, Wanted
from duebell.backends.server import Change, ServerLocation, Span, Values
from duebell.backends.server_url import ServerUrl
from duebell.backends.store import Entry
from duebell.base.bulk import batched
from duebell.base.time import Instant
from duebell.model.record import FORMAT, Lane

T = TypeVar("T")

_RACES_LOST = 10
# Well within the smallest packet that a server allows by default.
_STATEMENT_BYTES = 2**20
# The server hangs up on a node that freezes in its transaction, and so frees its locks.
_BEGIN = "SET wait_timeout = 3; BEGIN"
_COMMIT = "COMMIT; SET wait_timeout = DEFAULT"
_LOCK = f"""
    {_BEGIN}; SELECT `key`, version, due FROM {{rows}} FORCE INDEX (PRIMARY)
    WHERE `key` IN {{keys}} FOR UPDATE
"""
_LEASE = """
    UPDATE {rows} FORCE INDEX (PRIMARY)
    SET version = version ^ %(token)s, attempt = attempt + 1, claim = {claim}, {values}
    WHERE `key` IN {keys} AND version IN {versions} AND due <= %(now)s;
    SELECT row_count()
"""
# The delete changes nothing, and fails on a server that has turned read-only. The grouping takes
# one step in the index for each queue, however many messages it has.
_OUTLOOK = f"""
    DELETE FROM {{rows}} WHERE false;
    SELECT 'due', route, min(due) FROM {{rows}} FORCE INDEX (by_route)
        WHERE route > '' GROUP BY route;
    SELECT 'nodes', `key`, version FROM {{rows}} WHERE lane = '{Lane.WORKERS}';
    SELECT 'clock', '', timestampdiff(MICROSECOND, '1970-01-01', utc_timestamp(6))
""" + "".join(
    f" UNION ALL SELECT 'lanes', '{lane}', min(lane_at) FROM {{rows}} WHERE lane = '{lane}'"
    for lane in SWEPT_LANES
)
# Spelled out, as a comparison of rows would not seek.
_PAGE = """
    SELECT {at}, `key` FROM {rows} FORCE INDEX (by_{column}) WHERE `{column}` = %s
        AND ({at} > %s OR {at} = %s AND `key` >= %s) AND ({at} < %s OR {at} = %s AND `key` < %s)
        {filters}
    ORDER BY {at} {order}, `key` {order} LIMIT %s OFFSET %s
"""


class MysqlStore(OptimisticStore):
    driver_errors = (pymysql.Error,)

    @cached_property
    def _connections(self) -> Connections:
        return Connections(self.url, self.timeout_seconds)

    @property
    def _rows(self) -> str:
        return f"{self.url.schema}_rows"

    def close(self) -> None:
        self._connections.close()

    def query(self, statements: str, values: object = None) -> list[tuple[Any, ...]]:
        with self.calling():
            return self._connections.use(lambda cursor: run(cursor, statements, values))

    def _danger(self) -> str | None:
        [(flush,)] = self.query("SELECT @@innodb_flush_log_at_trx_commit")
        return None if flush in (1, 3) else f"set innodb_flush_log_at_trx_commit to 1, not {flush}"

    def _version(self) -> int:
        table = f"{self.url.schema}_version"
        where = "table_schema = database() AND table_name = %s"
        if not self.query(f"SELECT 1 FROM information_schema.tables WHERE {where}", [table]):
            return 0
        return int(self.query(f"SELECT coalesce(max(version), 0) FROM {table}")[0][0])

    def _migrations(self) -> list[Callable[[], object]]:
        return [partial(self.query, each.format(schema=self.url.schema)) for each in MIGRATIONS]

    def _look(self) -> list[tuple[Any, ...]]:
        return self.query(_OUTLOOK.format(rows=self._rows))

    def _select(self, keys: Collection[str], columns: Sequence[str]) -> Sequence[Values]:
        rest = f"FORCE INDEX (PRIMARY) WHERE `key` IN {_literals(keys)}"
        rows = self.query(f"SELECT {_listed(tuple(columns))} FROM {self._rows} {rest}")
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def _due(self, wanted: Wanted) -> tuple[Sequence[Values], Instant | None]:
        tasks = "true" if wanted.own is None else "task IN %(own)s"
        if wanted.own is not None and wanted.others is not None:
            tasks += " OR due <= %(strays_due)s AND task NOT IN %(others)s"
        rest = f"""FROM {self._rows} FORCE INDEX (by_route)
            WHERE route = %(queue)s AND format <= {FORMAT} AND ({tasks})"""
        # SQL has no empty list, and no task has an empty name.
        lists = {"own": (*(wanted.own or ()), ""), "others": (*(wanted.others or ()), "")}
        *rows, (following,) = self.query(
            f"""SELECT {_listed(DUE_COLUMNS)} {rest} AND due <= %(now)s
            ORDER BY due LIMIT %(limit)s;
            SELECT {_listed(DUE_COLUMNS)} FROM {self._rows} WHERE `key` = %(pause)s;
            SELECT (SELECT due {rest} AND due > %(now)s ORDER BY due LIMIT 1)""",
            wanted._asdict() | lists,
        )
        return [dict(zip(DUE_COLUMNS, row, strict=True)) for row in rows], following

    def _entries(
        self, span: Span, limit: int, descending: bool, where: Mapping[str, str], skip: int = 0
    ) -> list[Entry]:
        statement = _PAGE.format(
            rows=self._rows,
            column=span.column,
            at=f"{span.column}_at",
            filters="".join(f" AND {name} = %s" for name in where),
            order="DESC" if descending else "ASC",
        )
        bounds = span.low.at, *span.low, span.high.at, *span.high
        values = [str(span.partition), *bounds, *map(str, where.values()), limit, skip]
        return [Entry(*row) for row in self.query(statement, values)]

    def _keys_after(self, key: str, limit: int) -> list[str]:
        statement = f"SELECT `key` FROM {self._rows} WHERE `key` > %s ORDER BY 1 LIMIT %s"
        return [key for (key,) in self.query(statement, [key, limit])]

    def _expired(self, now: Instant, limit: int) -> list[str]:
        rest = "FORCE INDEX (by_expiry) WHERE kept_until <= %s ORDER BY kept_until LIMIT %s"
        return [
            key for (key,) in self.query(f"SELECT `key` FROM {self._rows} {rest}", [now, limit])
        ]

    def _apply(self, bundles: Sequence[Sequence[Change]]) -> list[bool]:
        return self._racing(partial(self._transact, bundles))

    def _lease(self, leasing: Leasing) -> int:
        statements = [
            _LEASE.format(
                rows=self._rows,
                values=", ".join(f"{name} = %({name})s" for name in leasing.values),
                claim=_literals([claim]),
                keys=_literals(row["key"] for row in rows),
                versions=_literals(row["version"] for row in rows),
            )
            for claim, rows in leasing.rows.items()
        ]
        whole = "; ".join((_BEGIN, *statements, _COMMIT))
        values = {**leasing.values, "token": leasing.token, "now": leasing.now}
        return sum(count for (count,) in self._racing(lambda cursor: run(cursor, whole, values)))

    def _racing(self, work: Callable[[Cursor], T]) -> T:
        with self.calling():
            for _ in range(_RACES_LOST):
                try:
                    return self._connections.use(work)
                except pymysql.Error as error:
                    if not is_lost_race(error):
                        raise
            raise pymysql.OperationalError(ER.LOCK_DEADLOCK, "other writers kept getting ahead")

    def _transact(self, bundles: Sequence[Sequence[Change]], cursor: Cursor) -> list[bool]:
        keys = _literals(change.key for bundle in bundles for change in bundle)
        locked = run(cursor, _LOCK.format(rows=self._rows, keys=keys))
        stored = {key: (version, due) for key, version, due in locked}
        held = [all(_holds(x, stored.get(x.key)) for x in bundle) for bundle in bundles]
        changes = [x for each, ok in zip(bundles, held, strict=True) if ok for x in each]
        *first, last = list(self._statements(changes)) or ["DO 0"]
        for statement in *first, f"{last}; {_COMMIT}":
            run(cursor, statement)
        return held

    def _statements(self, changes: Sequence[Change]) -> Iterator[str]:
        alike: dict[tuple[bool, tuple[str, ...]], list[str]] = defaultdict(list)
        for change in sorted(changes, key=lambda change: change.key):
            if change.values is not None:
                row = {"key": change.key, **change.values}
                alike[change.expect is None, tuple(row)].append(_literals(row.values()))
        for (is_new, columns), rows in alike.items():
            for batch in batched(rows, _STATEMENT_BYTES // max(map(len, rows)) + 1):
                yield _insert(self._rows, columns, is_new).format(", ".join(batch))
        if gone := [x.key for x in changes if x.values is None and x.expect is not None]:
            yield f"DELETE FROM {self._rows} WHERE `key` IN {_literals(gone)}"


def locate(text: str, option: str) -> ServerLocation:
    options_of(url := ServerUrl.parse(text, option))
    return ServerLocation(url, MysqlStore)


def _holds(change: Change, stored: Sequence[int | None] | None) -> bool:
    version, due = stored or (None, None)
    return version == change.expect and change.due in (None, due)


def _literals(values: Iterable[str | int | None]) -> str:
    """Text is in hex, which needs no escaping. The driver's own took a third of a node's time."""
    spelled = [
        "NULL" if x is None else f"x'{x.encode().hex()}'" if isinstance(x, str) else f"{x:d}"
        for x in values
    ]
    return f"({','.join(spelled)})"


@cache
def _listed(columns: tuple[str, ...]) -> str:
    return ", ".join(f"`{name}`" for name in columns)


@cache
def _insert(table: str, columns: tuple[str, ...], is_new: bool) -> str:
    insert = f"INSERT INTO {table} ({_listed(columns)}) VALUES {{}}"
    updates = ", ".join(f"`{name}` = VALUES(`{name}`)" for name in columns[1:])
    return insert if is_new else f"{insert} ON DUPLICATE KEY UPDATE {updates}"
