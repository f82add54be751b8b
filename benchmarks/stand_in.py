"""DynamoDB and SQS behind botocore's `before-send`, so that requests are built, signed and parsed.

It knows only what a sweep asks. moto would spend more time on a call than Duebell does.
"""

import json
import threading
import time
from bisect import bisect_left, bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from botocore import handlers
from botocore.awsrequest import AWSResponse

from duebell.backends.aws.dynamodb_items import INDEXES, Item


class StandIn:
    def __init__(self) -> None:
        self.latency = 0.0
        self.messages: Counter[str] = Counter()
        """How many were sent, by queue name."""
        self._lock = threading.Lock()
        self._items: dict[str, Item] = {}
        self._indexes: dict[tuple[str, str], list[str]] = defaultdict(list)

    @contextmanager
    def installed(self) -> Iterator[None]:
        """For every client that is made meanwhile."""
        hooks: list[Any] = handlers.BUILTIN_HANDLERS
        hook = ("before-send", self._send)
        hooks.append(hook)
        try:
            yield
        finally:
            hooks.remove(hook)

    def _send(self, request: Any, event_name: str, **_: object) -> AWSResponse:
        if self.latency:
            time.sleep(self.latency)
        body = json.loads(request.body)
        with self._lock:
            result = self._respond(event_name.rpartition(".")[2], body)
        headers: Any = {}
        response = AWSResponse(request.url, 200, headers, None)
        vars(response)["_content"] = json.dumps(result).encode()
        return response

    def _respond(self, operation: str, body: Item) -> Item:
        match operation:
            case "Query":
                return self._query(body)
            case "BatchGetItem":
                [(table, wanted)] = body["RequestItems"].items()
                found = (self._items.get(key["pk"]["S"]) for key in wanted["Keys"])
                return {"Responses": {table: [item for item in found if item]}}
            case "PutItem":
                self._put(body)
            case "TransactWriteItems":
                for action in body["TransactItems"]:
                    self._put(action["Put"])
            case "SendMessageBatch":
                self.messages[body["QueueUrl"].rpartition("/")[2]] += len(body["Entries"])
                sent = {"MessageId": "0" * 36, "MD5OfMessageBody": "0" * 32}
                return {"Successful": [sent | {"Id": entry["Id"]} for entry in body["Entries"]]}
            case _:
                raise NotImplementedError(f"The stand-in has no {operation}")
        return {}

    def _put(self, put: Item) -> None:
        item = put["Item"]
        old = self._items.get(item["pk"]["S"], {})
        if old.get("version") != put.get("ExpressionAttributeValues", {}).get(":expected"):
            raise RuntimeError(f"A lone writer's condition failed on {item['pk']}")
        for entries, entry in self._places(old):
            del entries[bisect_left(entries, entry)]
        for entries, entry in self._places(item):
            insort(entries, entry)
        self._items[item["pk"]["S"]] = item

    def _places(self, item: Item) -> Iterator[tuple[list[str], str]]:
        for index in INDEXES.values():
            if partition := item.get(index.attribute):
                yield self._indexes[index.name, partition["S"]], item[index.sort_attribute]["S"]

    def _query(self, query: Item) -> Item:
        names, values = query["ExpressionAttributeNames"], query["ExpressionAttributeValues"]
        at, partition = names["#at"], values[":partition"]
        entries = self._indexes[query["IndexName"], partition["S"]]
        low, high = values[":low"]["S"], values[":high"]["S"]
        found = entries[bisect_left(entries, low) : bisect_right(entries, high)]
        if not query["ScanIndexForward"]:
            found.reverse()
        if start := query.get("ExclusiveStartKey"):
            found = found[found.index(start[at]["S"]) + 1 :]
        items = [{at: {"S": entry}} for entry in found[: query["Limit"]]]
        more = {"LastEvaluatedKey": items[-1]} if len(items) == query["Limit"] else {}
        return {"Items": items, **more}
