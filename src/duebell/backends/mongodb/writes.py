"""Conditional writes. For changes, a function returns by key whether the condition held.

Many rows in one statement take the server half as long as a statement for each.
"""

from collections.abc import Sequence
from functools import partial
from itertools import filterfalse
from typing import Any, TypeAlias

from bson import ObjectId
from pymongo import DeleteOne, UpdateMany, UpdateOne
from pymongo.client_session import ClientSession
from pymongo.collection import Collection
from pymongo.errors import BulkWriteError, ClientBulkWriteException, PyMongoError
from pymongo.results import ClientBulkWriteResult

from duebell.backends.mongodb.transactions import Transactions
from duebell.backends.optimistic import Leasing
from duebell.backends.server import Change, Values
from duebell.base.bulk import batched

Rows: TypeAlias = Collection[dict[str, Any]]

_DUPLICATE_KEY = 11000
# This many bodies of this many characters fit in a statement's 16 MB.
_UPDATED_AT_ONCE, _SMALL_BODY = 400, 8000


def is_single(bundle: Sequence[Change]) -> bool:
    """Whether it needs no transaction."""
    return len(bundle) == 1 and not _is_guard(bundle[0])


def apply_each(
    rows: Rows, changes: Sequence[Change], transactions: Transactions
) -> dict[str, bool]:
    new = [change for change in changes if change.expect is None]
    held = _insert(rows, new) if new else {}
    small = list(filter(_is_small_update, changes))
    for alike in filter(_is_whole, small), filterfalse(_is_whole, small):
        for batch in batched(alike, _UPDATED_AT_ONCE):
            if len(batch) > 1:
                held |= transactions.run_if_quicker(len(batch), partial(_update, rows, batch))
    rest = [change for change in changes if change.key not in held]
    return held | send(rows, rest) if rest else held


def lease(rows: Rows, leasing: Leasing, session: ClientSession | None) -> int:
    """Returns how many."""
    updates = [
        UpdateMany(
            {
                "_id": {"$in": [row["key"] for row in alike]},
                "version": {"$in": [row["version"] for row in alike]},
                "due": {"$lte": leasing.now},
            },
            {
                "$set": _to_set(leasing.values) | {"claim": claim},
                "$unset": _to_unset(leasing.values),
                "$inc": {"attempt": 1},
                "$bit": {"version": {"xor": leasing.token}},
            },
            hint="_id_",
        )
        for claim, alike in leasing.rows.items()
    ]
    return rows.bulk_write(updates, ordered=False, session=session).matched_count


def send(
    rows: Rows, changes: Sequence[Change], session: ClientSession | None = None
) -> dict[str, bool]:
    """A statement for each, in one round trip."""
    space, client = rows.full_name, rows.database.client
    writes = [_write_of(change, space) for change in changes]
    # A read would guard nothing, so a row that must stay absent is made and then deleted.
    writes += [DeleteOne({"_id": x.key}, namespace=space) for x in changes if _is_guard(x)]
    try:
        done = client.bulk_write(writes, session, bool(session), verbose_results=True)
    except ClientBulkWriteException as error:
        # Only the inner error says that a transaction has just lost a race.
        raise error.error if isinstance(error.error, PyMongoError) else error from None
    return {change.key: _held(change, done, n) for n, change in enumerate(changes)}


def _insert(rows: Rows, changes: Sequence[Change]) -> dict[str, bool]:
    taken = set()
    try:
        rows.insert_many([{"_id": x.key, **_to_set(x.values)} for x in changes], ordered=False)
    except BulkWriteError as error:
        failures = error.details["writeErrors"]
        taken = {each["index"] for each in failures if each["code"] == _DUPLICATE_KEY}
        if error.details["writeConcernErrors"] or len(taken) < len(failures):
            raise
    return {change.key: n not in taken for n, change in enumerate(changes)}


def _update(
    rows: Rows, changes: Sequence[Change], session: ClientSession | None
) -> dict[str, bool]:
    """The server gives only a count. If that is short, a mark shows which rows were written."""
    keys, mark = [change.key for change in changes], {"mark": ObjectId()}
    lists = {
        "keys": keys,
        "versions": [change.expect for change in changes],
        "values": [_to_set(change.values) | mark for change in changes],
    }
    among, new = {"_id": {"$in": keys}}, _own("values")
    holds = [{"$eq": ["$version", _own("versions")]}]
    if not _is_whole(changes[0]):
        lists["dues"] = [change.due for change in changes]
        holds.append({"$eq": ["$due", {"$ifNull": [_own("dues"), "$due"]}]})
        new = {"$mergeObjects": ["$$ROOT", new]}
    place = {"place": {"$indexOfArray": ["$$keys", "$_id"]}}
    after = {"$let": {"vars": place, "in": {"$cond": [{"$and": holds}, new, "$$ROOT"]}}}
    done = rows.update_many(
        among,
        [{"$replaceWith": after}],
        hint="_id_",
        let={name: {"$literal": each} for name, each in lists.items()},
        session=session,
    )
    if done.modified_count == len(keys):
        return dict.fromkeys(keys, True)
    written = {row["_id"] for row in rows.find(among | mark, ["_id"], session=session)}
    return {key: key in written for key in keys}


def _own(name: str) -> Values:
    """A row's own item of a list."""
    return {"$arrayElemAt": [f"$${name}", "$$place"]}


def _is_guard(change: Change) -> bool:
    return change.expect is None and change.values is None


def _is_whole(change: Change) -> bool:
    return "body" in (change.values or ())


def _is_small_update(change: Change) -> bool:
    if change.expect is None or change.values is None:
        return False
    if _is_whole(change):
        return len(change.values["body"]) <= _SMALL_BODY
    return None not in change.values.values()


def _to_set(values: Values | None) -> dict[str, Any]:
    """A null is not stored, or the partial indexes would list its row."""
    return {name: x for name, x in (values or {}).items() if x is not None and name != "key"}


def _to_unset(values: Values) -> dict[str, str]:
    return {name: "" for name, x in values.items() if x is None}


def _write_of(change: Change, space: str) -> UpdateOne | DeleteOne:
    if change.expect is None:
        update = {"$setOnInsert": _to_set(change.values) or {"version": 0}}
        return UpdateOne({"_id": change.key}, update, upsert=True, namespace=space)
    filter = {"_id": change.key, "version": change.expect}
    filter |= {} if change.due is None else {"due": change.due}
    if change.values is None:
        return DeleteOne(filter, namespace=space)
    return UpdateOne(
        filter,
        {"$set": _to_set(change.values), "$unset": _to_unset(change.values)},
        namespace=space,
    )


def _held(change: Change, done: ClientBulkWriteResult, n: int) -> bool:
    if change.expect is None:
        return done.update_results[n].did_upsert
    if change.values is None:
        return bool(done.delete_results[n].deleted_count)
    return bool(done.update_results[n].matched_count)
