"""Faults between botocore and moto, so that botocore's own parsing and retries take part."""

import json
import threading
from collections import Counter
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace
from unittest.mock import patch

from botocore.exceptions import ReadTimeoutError
from moto.core.botocore_stubber import BotocoreStubber

from duebell.testing.moto.service_limits import error_response, read_call

WRITES = ("PutItem", "DeleteItem", "TransactWriteItems")


@contextmanager
def faulty(fault, *operations):
    """Inside `fake_aws`, `fault(call, send)` handles these operations. Yields their counts."""
    process, lock, calls = BotocoreStubber.process_request, threading.RLock(), Counter()

    def intercept(stubber, request):
        _, operation, call = read_call(request)
        if operation not in operations:
            return process(stubber, request)

        def send(changed=call):
            request.body = json.dumps(changed).encode()
            request.headers["Content-Length"] = str(len(request.body))
            status, headers, body = process(stubber, request)
            return json.loads(body) if status == 200 else (status, headers, body)

        with lock:
            calls[operation] += 1
            response = fault(call, send)
        return (200, {}, json.dumps(response)) if isinstance(response, dict) else response

    with (
        patch.object(BotocoreStubber, "process_request", intercept),
        patch("botocore.endpoint.time", SimpleNamespace(sleep=lambda _: None)),
    ):
        yield calls
    assert calls, "the fault was never met"


def first(times, fault):
    calls = count()
    return lambda call, send: fault(call, send) if next(calls) < times else send()


def once_each(fault):
    """A call meets the fault, and its resend does not."""
    met = set()

    def response(call, send):
        text = json.dumps(call)
        met.symmetric_difference_update([text])
        return fault(call, send) if text in met else send()

    return response


def rejecting(code, status=400):
    return lambda call, send: error_response(code, "arn:aws:iam::123456789012:role/private", status)


def cancelling(*codes):
    reasons = [{"Code": code} for code in codes]
    response = error_response("TransactionCanceledException", "", CancellationReasons=reasons)
    return lambda call, send: response


def conflicting(call, send):
    if "TransactItems" in call:
        return cancelling("None", "TransactionConflict")(call, send)
    return rejecting("TransactionConflictException")(call, send)


def timing_out_after_landing(call, send):
    send()
    raise ReadTimeoutError(endpoint_url="moto")


def failing_after_landing(call, send):
    send()
    return error_response("InternalServerError", "", 500)


def reading_only(most):
    def response(call, send):
        [(table, asked)] = call["RequestItems"].items()
        now, later = asked["Keys"][:most], asked["Keys"][most:]
        found = send({"RequestItems": {table: asked | {"Keys": now}}}) if now else {}
        return {
            "Responses": found.get("Responses", {}),
            "UnprocessedKeys": {table: asked | {"Keys": later}} if later else {},
        }

    return response


def ragged_pages(call, send):
    """One row to a page and an empty page after each, all with cursors: even the last row's."""
    start = call.get("ExclusiveStartKey")
    if start and not start.pop("rested", None):
        return {"Items": [], "LastEvaluatedKey": start | {"rested": {"BOOL": True}}}
    # With all of its keys, so that the row can be its own cursor.
    call.pop("ProjectionExpression", None)
    items = send(call | {"Limit": 1})["Items"]
    return {"Items": items, "LastEvaluatedKey": items[0]} if items else {"Items": []}


def failing_first_entry(call, send):
    failed, *rest = call["Entries"]
    done = send(call | {"Entries": rest})["Successful"] if rest else []
    entry = {"Id": failed["Id"], "SenderFault": False, "Code": "InternalError"}
    return {"Successful": done, "Failed": [entry]}
