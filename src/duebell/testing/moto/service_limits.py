"""Requests that AWS rejects and moto lets through."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from duebell.backends.aws.dynamodb_items import INDEXES, Item
from duebell.base.bounds import KIB

MotoResponse = tuple[int, dict[str, str], str]
Fault = tuple[str, str]
"""An error code and its message."""

_ITEM_BYTES = 400 * KIB
_TRANSACTION_BYTES = 4 * KIB * KIB
_KEY_BYTES = {
    "pk": 2048,
    **{index.attribute: 2048 for index in INDEXES.values()},
    **{index.sort_attribute: 1024 for index in INDEXES.values()},
}
_QUERY_KEY = re.compile(r"(#?\w+) (?:[<>=]+|BETWEEN) (:\w+)(?: AND (:\w+))?")
_BAD_CHARACTER = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_ENTRY_ID = re.compile(r"[A-Za-z0-9_-]{1,80}")
_RANGES = {"DelaySeconds": (0, 900), "MaxNumberOfMessages": (1, 10), "WaitTimeSeconds": (0, 20)}


def read_call(request: Any) -> tuple[str, str, Any]:
    """The service, the operation and its arguments. Only DynamoDB's and SQS's are read."""
    target = request.headers.get("X-Amz-Target", "")
    text = target.decode() if isinstance(target, bytes) else target
    service, _, operation = text.partition(".")
    known = service in ("DynamoDB_20120810", "AmazonSQS")
    return service, operation, json.loads(request.body) if known else None


def error_response(code: str, message: str, status: int = 400, **more: object) -> MotoResponse:
    body = json.dumps({"__type": code, "message": message, **more})
    return status, {"Content-Type": "application/x-amz-json-1.0"}, body


def rejection(request: Any) -> MotoResponse | None:
    """One bad entry fails a whole batch here, so that no test can overlook it."""
    service, operation, call = read_call(request)
    if call is None:
        return None
    if service == "AmazonSQS":
        fault = next(_sqs_faults(operation, call), None)
        return error_response(*fault) if fault else None
    cause = next(_dynamodb_faults(operation, call), None)
    return error_response("ValidationException", cause) if cause else None


def _sqs_faults(operation: str, call: Mapping[str, Any]) -> Iterator[Fault]:
    entries = call.get("Entries", [])
    if operation.endswith("Batch"):
        if not entries:
            yield "EmptyBatchRequest", "a batch needs an entry"
        if len(entries) > 10:
            yield "TooManyEntriesInBatchRequest", "a batch takes 10 entries"
        ids = [entry.get("Id", "") for entry in entries]
        if len(set(ids)) < len(ids):
            yield "BatchEntryIdsNotDistinct", "an id is repeated"
        if not all(map(_ENTRY_ID.fullmatch, ids)):
            yield "InvalidBatchEntryId", "an id is 1 to 80 of A-Z a-z 0-9 _ -"
    for part in call, *entries:
        for name, (least, most) in _RANGES.items():
            if not least <= part.get(name, least) <= most:
                yield "InvalidParameterValue", f"{name} must be {least} to {most}"
        if part.get("MessageBody") == "":
            yield "MissingParameter", "a message needs a body"
        if bad := _BAD_CHARACTER.search(part.get("MessageBody", "")):
            yield "InvalidMessageContents", f"a message cannot hold {bad[0]!a}"


def _dynamodb_faults(operation: str, call: Mapping[str, Any]) -> Iterator[str]:
    tables = call.get("RequestItems", {}).items()
    match operation:
        case "BatchGetItem":
            keys = [(table, key) for table, asked in tables for key in asked["Keys"]]
            yield from _batch_faults(keys, 100)
        case "BatchWriteItem":
            puts = [(t, _subject(*write.values())) for t, writes in tables for write in writes]
            yield from _batch_faults(puts, 25)
        case "TransactWriteItems":
            actions = [action for each in call["TransactItems"] for action in each.values()]
            items = [(action["TableName"], _subject(action)) for action in actions]
            yield from _batch_faults(items, 100)
            if sum(_size(item) for _, item in items) > _TRANSACTION_BYTES:
                yield "a transaction takes 4 MB"
        case "Query":
            names = call.get("ExpressionAttributeNames", {})
            values = call.get("ExpressionAttributeValues", {})
            for name, *marks in _QUERY_KEY.findall(call.get("KeyConditionExpression", "")):
                for mark in filter(values.__contains__, marks):
                    yield from _item_faults({names.get(name, name): values[mark]})
        case _:
            yield from _item_faults(_subject(call))


def _subject(action: Mapping[str, Item]) -> Item:
    return action.get("Item") or action.get("Key") or {}


def _batch_faults(items: Sequence[tuple[str, Item]], most: int) -> Iterator[str]:
    if not 1 <= len(items) <= most:
        yield f"this call takes 1 to {most} items, not {len(items)}"
    keys = {json.dumps([table, _key_of(item)], sort_keys=True) for table, item in items}
    if len(keys) < len(items):
        yield "a key is repeated"
    for _, item in items:
        yield from _item_faults(item)


def _key_of(item: Item) -> Item:
    # A handler's own table may have a sort key too, so only Duebell's rows are known by pk alone.
    return {"pk": item["pk"]} if {"pk", "version", "format", "body"} <= item.keys() else item


def _item_faults(item: Item) -> Iterator[str]:
    if _size(item) > _ITEM_BYTES:
        yield "an item takes 400 KB"
    for name, most in _KEY_BYTES.items():
        if "S" in item.get(name, {}) and not 1 <= _bytes(item[name]["S"]) <= most:
            yield f"the key {name} takes 1 to {most} bytes"


def _size(item: Item) -> int:
    """Exact for strings, which is nearly all of a row. Other types count as one byte."""
    return sum(_bytes(name) + _bytes(value.get("S", " ")) for name, value in item.items())


def _bytes(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))
