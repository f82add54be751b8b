"""A row is a document. A write of one row needs no transaction."""

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from typing import Any
from urllib.parse import quote, urlencode

import pymongo
from pymongo import IndexModel, MongoClient
from pymongo.client_session import ClientSession
from pymongo.errors import ConfigurationError, PyMongoError, ServerSelectionTimeoutError

from duebell.backends.columns import INDEX_COLUMNS, SWEPT_LANES, TEXT_COLUMNS
from duebell.backends.mongodb import writes
from duebell.backends.mongodb.transactions import Transactions
from duebell.backends.optimistic import DUE_COLUMNS, Leasing, OptimisticStore, Wanted
from duebell.backends.server import Change, ServerLocation, Span, Values
from duebell.backends.server_url import DEFAULT_SCHEMA, ServerUrl
from duebell.backends.store import Entry
from duebell.base.errors import Invalid
from duebell.base.time import Instant
from duebell.model.record import FORMAT, Lane

_FIRST_WIRE_VERSION_OF_8 = 25
_NOT_INITIATED = "its replica set is not running. If it is new, run rs.initiate() in mongosh"
_SECONDS_IF_DOWN = 0.5
_BATCH = 10_000
_DUE_FIELDS = dict.fromkeys(DUE_COLUMNS, 1)
# Whatever the URL says, a write waits for a majority, and a read sees only what has one.
_SAFE = {"w": "majority", "journal": True, "readPreference": "primary"}
_SAFE |= {"readConcernLevel": "majority", "appname": "duebell", "tz_aware": True}
_INDEXES = {
    **{column: [column, f"{column}_at", "_id"] for column in INDEX_COLUMNS.values()},
    "route": ["route", "due"],
    "kept_until": ["kept_until"],
}


class MongoStore(OptimisticStore):
    driver_errors = (PyMongoError,)

    @cached_property
    def client(self) -> MongoClient[dict[str, Any]]:
        url, milliseconds = self.url, int(self.timeout_seconds * 1000)
        address = f"{url.scheme}://{url.hosts or 'localhost'}/{quote(url.database)}"
        secrets = {"username": url.user or None, "password": url.password or None}
        options: dict[str, Any] = _SAFE | secrets | {"timeoutMS": milliseconds, "maxPoolSize": 8}
        # Its monitor is what finds a new primary, and notices silent connections.
        options |= {"heartbeatFrequencyMS": 1000, "connectTimeoutMS": 2000}
        try:
            with warnings.catch_warnings(action="error", category=UserWarning):
                return MongoClient(f"{address}?{urlencode(url.parameters, safe='/:,')}", **options)
        except (ConfigurationError, UserWarning, ValueError, OSError) as error:
            raise Invalid(f"{url.option}: {url.without_password(str(error))}") from None

    @cached_property
    def rows(self) -> writes.Rows:
        return self.client[self.url.database or DEFAULT_SCHEMA][f"{self.url.schema}_rows"]

    @cached_property
    def _transactions(self) -> Transactions:
        return Transactions(self.client, self.timeout_seconds)

    @contextmanager
    def calling(self) -> Iterator[None]:
        # While there is known to be no primary, requests get their 503 soon.
        is_away = self._is_down and not self.client.topology_description.has_writable_server()
        with super().calling(), pymongo.timeout(_SECONDS_IF_DOWN) if is_away else nullcontext():
            yield

    def close(self) -> None:
        if "client" in vars(self):
            self.client.close()

    def _danger(self) -> str | None:
        try:
            hello = self.client.admin.command("hello")
        except ServerSelectionTimeoutError:
            # The driver calls a member that has no configuration yet a ghost.
            servers = self.client.topology_description.server_descriptions().values()
            if any(server.server_type_name == "RSGhost" for server in servers):
                raise ServerSelectionTimeoutError(_NOT_INITIATED) from None
            raise
        if hello["maxWireVersion"] < _FIRST_WIRE_VERSION_OF_8:
            raise Invalid(f"{self.url} is older than MongoDB 8, which Duebell needs")
        if "setName" not in hello and hello.get("msg") != "isdbgrid":
            return "it is no replica set. Start it with --replSet, and run rs.initiate() in mongosh"
        return None

    def _version(self) -> int:
        stored = self.rows.database[f"{self.url.schema}_version"].find_one()
        return int(stored["version"]) if stored else 0

    def _migrations(self) -> list[Callable[[], object]]:
        return [self._create_indexes]

    def _create_indexes(self) -> None:
        indexes = []
        for name, fields in _INDEXES.items():
            only = {"partialFilterExpression": {name: {"$exists": True}}}
            # The first row of each lane is found quickly only in a whole index.
            options = {} if name == "lane" else only
            indexes.append(IndexModel(fields, name=name, **options))
        self.rows.create_indexes(indexes)
        versions = self.rows.database[f"{self.url.schema}_version"]
        versions.update_one({"_id": "schema"}, {"$max": {"version": 1}}, upsert=True)

    def _find(self, filter: Values, columns: Sequence[str], **options: Any) -> Sequence[Values]:
        with self.calling():
            found = self.rows.find(filter, columns, batch_size=_BATCH, **options)
            return _values_of(found, columns)

    def _look(self) -> list[tuple[Any, ...]]:
        nodes = [{"$match": {"lane": Lane.WORKERS}}, _shown("nodes", "$_id", "$version")]
        lanes = _firsts("lanes", "lane", "lane_at", {"$in": SWEPT_LANES})
        now = {"$multiply": [{"$toLong": "$$NOW"}, 1000]}
        pipeline = [
            *_firsts("due", "route", "due", {"$gte": ""}),
            *({"$unionWith": {"coll": self.rows.name, "pipeline": x}} for x in (lanes, nodes)),
            {"$unionWith": {"pipeline": [{"$documents": [{}]}, _shown("clock", "", now)]}},
        ]
        with self.calling():
            figures = [each["figure"] for each in self.rows.aggregate(pipeline)]
        self._transactions.end_abandoned()
        return [(part, name, value and int(value)) for part, name, value in figures]

    def _select(self, keys: Collection[str], columns: Sequence[str]) -> Sequence[Values]:
        return self._find({"_id": {"$in": list(keys)}}, columns)

    def _due(self, wanted: Wanted) -> tuple[Sequence[Values], Instant | None]:
        filter: dict[str, Any] = {"route": wanted.queue, "format": {"$lte": FORMAT}}
        if wanted.own is not None:
            filter["$or"] = [{"task": {"$in": wanted.own}}]
            if wanted.others is not None:
                strays = {"$exists": True, "$nin": wanted.others}
                filter["$or"].append({"due": {"$lte": wanted.strays_due}, "task": strays})
        pause = [{"$match": {"_id": wanted.pause}}, {"$project": _DUE_FIELDS}]
        pipeline: list[Values] = [
            {"$match": filter | {"due": {"$lte": wanted.now}}},
            {"$sort": {"due": 1}},
            {"$limit": wanted.limit},
            {"$project": _DUE_FIELDS},
            {"$unionWith": {"coll": self.rows.name, "pipeline": pause}},
        ]
        with self.calling():
            found = self.rows.aggregate(pipeline, hint="route", batchSize=_BATCH)
            rows = _values_of(found, DUE_COLUMNS)
        if sum(row["key"] != wanted.pause for row in rows) == wanted.limit:
            return rows, None
        filter["due"] = {"$gt": wanted.now}
        following = self._find(filter, ["due"], sort=["due"], hint="route", limit=1)
        return rows, following[0]["due"] if following else None

    def _entries(
        self, span: Span, limit: int, descending: bool, where: Mapping[str, str], skip: int = 0
    ) -> list[Entry]:
        fields = _, at, _ = _INDEXES[span.column]
        found = self._find(
            {span.column: span.partition, **where},
            [at],
            hint=span.column,
            min=dict(zip(fields, (span.partition, *span.low), strict=True)),
            max=dict(zip(fields, (span.partition, *span.high), strict=True)),
            sort=[(field, -1 if descending else 1) for field in fields],
            limit=limit,
            skip=skip,
        )
        return [Entry(row[at], row["key"]) for row in found]

    def _keys_after(self, key: str, limit: int) -> list[str]:
        found = self._find({"_id": {"$gt": key}}, ["_id"], sort=["_id"], limit=limit)
        return [row["key"] for row in found]

    def _expired(self, now: Instant, limit: int) -> list[str]:
        found = self._find({"kept_until": {"$lte": now}}, ["_id"], hint="kept_until", limit=limit)
        return [row["key"] for row in found]

    def _apply(self, bundles: Sequence[Sequence[Change]]) -> list[bool]:
        singles = [bundle[0] for bundle in bundles if writes.is_single(bundle)]
        with self._writing():
            held = writes.apply_each(self.rows, singles, self._transactions)
            return [
                held[each[0].key] if writes.is_single(each) else self._transact(each)
                for each in bundles
            ]

    def _lease(self, leasing: Leasing) -> int:
        with self._writing():
            count = sum(map(len, leasing.rows.values()))
            return self._transactions.run_if_quicker(
                count, partial(writes.lease, self.rows, leasing)
            )

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self.calling():
            try:
                yield
            except PyMongoError as error:
                if error.timeout:
                    self._transactions.end_abandoned()
                raise

    def _transact(self, bundle: Sequence[Change]) -> bool:
        def write(session: ClientSession) -> bool:
            if not (is_whole := all(writes.send(self.rows, bundle, session).values())):
                session.abort_transaction()
            return is_whole

        return self._transactions.run(write)


def locate(text: str, option: str) -> ServerLocation:
    return ServerLocation(ServerUrl.parse(text, option), MongoStore)


def _values_of(documents: Iterable[dict[str, Any]], columns: Sequence[str]) -> Sequence[Values]:
    rows, numbers = list(documents), set(columns) - TEXT_COLUMNS - {"_id"}
    for row in rows:
        row["key"] = row["_id"]
        # The driver gives a subclass, which JSON refuses.
        for name in numbers & row.keys():
            row[name] = int(row[name])
    return rows


def _shown(part: str, name: str, value: object) -> Values:
    return {"$project": {"figure": [part, name, value]}}


def _firsts(part: str, column: str, at: str, among: Values) -> list[Values]:
    """The server takes one step in the index for each, however many rows it has."""
    return [
        {"$match": {column: among}},
        {"$sort": {column: 1, at: 1}},
        {"$group": {"_id": f"${column}", "first": {"$first": f"${at}"}}},
        _shown(part, "$_id", "$first"),
    ]
