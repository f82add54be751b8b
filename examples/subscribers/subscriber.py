"""A Lambda function behind a plain queue. It needs nothing from Duebell."""

import json
from typing import Any

handled: set[str] = set()
"""Stands in for a unique column in your database: SQS may deliver a message twice."""


def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    failures = []
    for record in event["Records"]:
        try:
            handle(json.loads(record["body"]))
        except Exception as error:
            print(f"Message {record['messageId']} failed: {error!r}")
            # Only this message comes back, if the event source has ReportBatchItemFailures.
            failures.append({"itemIdentifier": record["messageId"]})
    return {"batchItemFailures": failures}


def handle(job: dict[str, Any]) -> None:
    if job["idempotency_key"] in handled:
        return
    print(f"{job['task']}: order {job['payload']['order']}, due {job['scheduled_for']}")
    handled.add(job["idempotency_key"])
