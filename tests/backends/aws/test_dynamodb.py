import pytest
from botocore.stub import Stubber
from msgspec.structs import replace

from duebell.backends.aws.dynamodb import DynamoStore
from duebell.backends.aws.dynamodb_items import to_item
from duebell.backends.store import Entry, Index, Put, Range, Result
from duebell.base.errors import Unavailable
from duebell.base.time import SECOND
from tests.backends.rows import insert, row, versions


@pytest.mark.parametrize(("before", "after"), [(4, 1), (1, 4)])
def test_changing_the_shard_count_strands_no_row(dynamodb, before, after):
    old, new = (DynamoStore(dynamodb, "jobs", shards) for shards in (before, after))
    rows = [row(f"k{n}", lane=("x", n), group=("x", n)) for n in range(20)]
    insert(old, *rows[:10])
    insert(new, *rows[10:])
    for store in old, new:
        assert store.shards() == 4
        for index in Index.LANE, Index.GROUP:
            found = store.page(index, [Range("x")], limit=99)
            assert [entry.key for entry in found] == [row.key for row in rows]


def test_ttl_is_in_seconds_and_never_early():
    item = to_item(replace(row("a"), kept_until=5 * SECOND + 1), shards=1)
    assert item["expires"] == {"N": "6"}


def test_a_missing_table_is_unavailable_rather_than_empty(dynamodb):
    store = DynamoStore(dynamodb, "missing", 1)
    assert store.write([[Put(row("a"), None)]]) == [Result.UNAVAILABLE]
    with pytest.raises(Unavailable, match="ResourceNotFoundException"):
        store.get_many(["a"])
    with pytest.raises(Unavailable, match="ResourceNotFoundException"):
        store.page(Index.OWNER, [Range("x")], limit=1)


def test_unprocessed_keys_are_asked_for_again(dynamodb):
    a, b = ({"Responses": {"jobs": [to_item(row(key), 1)]}} for key in "ab")
    rest = {"jobs": {"Keys": [{"pk": {"S": "b"}}]}}
    with Stubber(dynamodb) as stub:
        stub.add_response("batch_get_item", a | {"UnprocessedKeys": rest})
        stub.add_response("batch_get_item", b, {"RequestItems": rest})
        assert versions(DynamoStore(dynamodb, "jobs", 1), "a", "b") == {"a": 1, "b": 1}


def test_an_empty_page_is_not_the_end_of_a_query(dynamodb):
    with Stubber(dynamodb) as stub:
        stub.add_response("query", {"Items": [], "LastEvaluatedKey": {"pk": {"S": "a"}}})
        stub.add_response("query", {"Items": [to_item(row("b", owner=("x", 1)), 1)]})
        found = DynamoStore(dynamodb, "jobs", 1).page(Index.OWNER, [Range("x")], limit=5)
    assert found == [Entry(1, "b")]
