"""AWS in this process, on moto. Nothing made here can reach a real account."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import boto3
from botocore.httpsession import URLLib3Session
from moto import mock_aws
from moto.core.botocore_stubber import BotocoreStubber
from moto.core.models import botocore_stubber

from duebell.backends.aws.dynamodb_items import INDEXES
from duebell.testing.moto.service_limits import rejection

SAFE_ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
}


@contextmanager
def fake_aws() -> Iterator[None]:
    # A profile or an endpoint in the environment would lead past moto.
    others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    lock = threading.RLock()
    process_request = BotocoreStubber.process_request

    def one_at_a_time(stubber: BotocoreStubber, request: Any) -> Any:
        # moto's conditional writes are not atomic.
        with lock:
            return rejection(request) or process_request(stubber, request)

    with (
        patch.dict(os.environ, others | SAFE_ENVIRONMENT, clear=True),
        patch.object(BotocoreStubber, "process_request", one_at_a_time),
        patch.object(URLLib3Session, "send", _send_to_moto),
        mock_aws(),
    ):
        yield


def _send_to_moto(_: URLLib3Session, request: Any) -> Any:
    """moto alone misses a client that was made before its import, or has its own endpoint."""
    if (response := botocore_stubber("before-send", request)) is None:
        raise RuntimeError(f"boto3 may reach only moto in this test, and not {request.url}")
    return response


def create_table(name: str) -> None:
    pairs = [(index.attribute, index.sort_attribute) for index in INDEXES.values()]
    boto3.client("dynamodb").create_table(
        TableName=name,
        BillingMode="PAY_PER_REQUEST",
        KeySchema=[{"AttributeName": "pk", "KeyType": "HASH"}],
        AttributeDefinitions=[
            {"AttributeName": attribute, "AttributeType": "S"}
            for attribute in ("pk", *(attribute for pair in pairs for attribute in pair))
        ],
        GlobalSecondaryIndexes=[
            {
                "IndexName": index.name,
                "KeySchema": [
                    {"AttributeName": index.attribute, "KeyType": "HASH"},
                    {"AttributeName": index.sort_attribute, "KeyType": "RANGE"},
                ],
                "Projection": {"ProjectionType": "KEYS_ONLY"},
            }
            for index in INDEXES.values()
        ],
    )
