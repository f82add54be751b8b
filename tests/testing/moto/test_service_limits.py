import boto3
import pytest
from botocore.exceptions import ClientError

from duebell.backends.aws.clients import CLIENT_CONFIG
from duebell.backends.aws.dynamodb import DynamoStore
from duebell.backends.aws.dynamodb_items import to_item
from duebell.backends.store import Index, Range
from duebell.base.errors import Unavailable
from duebell.testing.moto.setup import create_table, fake_aws
from tests.backends.rows import row


@pytest.fixture(scope="module")
def aws():
    with fake_aws():
        create_table("jobs")
        yield {name: boto3.client(name, config=CLIENT_CONFIG) for name in ("dynamodb", "sqs")}


def item(key, size=2, **places):
    return to_item(row(str(key), **places), 1) | {"body": {"S": "x" * size}}


def put(item):
    return "put_item", {"TableName": "jobs", "Item": item}


def get(*keys):
    return "batch_get_item", {"RequestItems": {"jobs": {"Keys": [{"pk": {"S": k}} for k in keys]}}}


def write(count):
    puts = [{"PutRequest": {"Item": item(n)}} for n in range(count)]
    return "batch_write_item", {"RequestItems": {"jobs": puts}}


def transact(keys, size=2):
    puts = [{"Put": {"TableName": "jobs", "Item": item(key, size)}} for key in keys]
    return "transact_write_items", {"TransactItems": puts}


def send(body="x", delay=0):
    return "send_message", {"MessageBody": body, "DelaySeconds": delay}


def batch(ids, **entry):
    entries = [{"Id": str(id), "MessageBody": "x", **entry} for id in ids]
    return "send_message_batch", {"Entries": entries}


def delete(count):
    entries = [{"Id": str(n), "ReceiptHandle": str(n)} for n in range(count)]
    return "delete_message_batch", {"Entries": entries}


# What is just allowed, what is just rejected, and why.
CASES = [
    (write(25), write(26), "1 to 25 items"),
    (get(*map(str, range(100))), get(*map(str, range(101))), "1 to 100 items"),
    (get("a"), get(), "1 to 100 items"),
    (get("a", "b"), get("a", "a"), "key is repeated"),
    (get("é" * 1024), get("é" * 1025), "pk takes 1 to 2048"),
    (get("a"), get(""), "pk takes 1 to 2048"),
    (put(item("k" * 1006, lane=("x", 1))), put(item("k" * 1007, lane=("x", 1))), "lane_at takes"),
    (put(item(1, group=("g" * 2046, 1))), put(item(1, group=("g" * 2047, 1))), "grp takes"),
    (put(item(1, 400_000)), put(item(1, 409_600)), "item takes 400 KB"),
    (transact("ab"), transact("aa"), "key is repeated"),
    (transact("ab"), transact(range(101)), "1 to 100 items"),
    (transact(range(10), 400_000), transact(range(11), 400_000), "transaction takes 4 MB"),
    (send(delay=0), send(delay=-1), "DelaySeconds must be"),
    (batch("a", DelaySeconds=900), batch("a", DelaySeconds=901), "DelaySeconds must be"),
    (send("\t\n\r\ufffd🔔"), send("\0"), "InvalidMessageContents"),
    (batch("a"), batch("a", MessageBody="\uffff"), "InvalidMessageContents"),
    (send(), send(""), "needs a body"),
    (batch(range(10)), batch(range(11)), "TooManyEntries"),
    (delete(10), delete(11), "TooManyEntries"),
    (batch("a"), batch(""), "EmptyBatch"),
    (batch("ab"), batch("aa"), "NotDistinct"),
    (batch("_-"), batch("#"), "InvalidBatchEntryId"),
]


@pytest.mark.parametrize(("allowed", "rejected", "cause"), CASES, ids=[case[2] for case in CASES])
def test_fake_aws_draws_the_line_where_aws_does(aws, allowed, rejected, cause):
    def call(operation, arguments):
        if "message" not in operation:
            return getattr(aws["dynamodb"], operation)(**arguments)
        url = aws["sqs"].create_queue(QueueName="q")["QueueUrl"]
        return getattr(aws["sqs"], operation)(QueueUrl=url, **arguments)

    with pytest.raises(ClientError, match=cause):
        call(*rejected)
    call(*allowed)


def test_a_query_for_an_overlong_key_is_rejected(aws):
    store = DynamoStore(aws["dynamodb"], "jobs", 1)
    assert store.page(Index.OWNER, [Range("o" * 2046)], limit=1) == []
    with pytest.raises(Unavailable, match="ValidationException"):
        store.page(Index.OWNER, [Range("o" * 2047)], limit=1)
