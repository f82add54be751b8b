"""These servers choose their own plans, and a wrong one reads a whole index for each call."""

import pytest

from duebell.backends.store import Entry, Index, Put, Range, Row
from duebell.model.record import Lane, Places
from tests.backends.messages import NOW, TERMS, message, receiver_of, save, take
from tests.backends.rows import insert, row
from tests.support import stores

MANY, FEW = 2000, 100
MIDDLE = Entry(NOW + MANY // 4, "later#1000")


def rows_read(name, store):
    """So far, with the entries of indexes."""
    if name == "mongodb":
        counts = store.client.admin.command("serverStatus")["metrics"]["queryExecutor"]
        return counts["scanned"] + counts["scannedObjects"]
    return sum(int(n) for _, n in store.query("SHOW SESSION STATUS LIKE 'Handler_read%'"))


def fill(name, store):
    later = (Places(*[(Lane.SCHEDULED, NOW + n // 2)] * 4) for n in range(MANY))
    insert(store, *(Row(f"later#{n}", 1, 1, "{}", x, NOW + n) for n, x in enumerate(later)))
    save(store, *(message(n, after=n - 3, queue="ab"[n % 2]) for n in range(MANY)), task="plain")
    if name != "mongodb":
        # As the server does by itself within seconds.
        store.query("ANALYZE TABLE duebell_rows")


@pytest.mark.parametrize("name", stores.params("mysql", "mariadb", "mongodb"))
def test_no_call_reads_more_for_the_rows_that_it_does_not_want(request, name):
    fill(name, store := request.getfixturevalue(f"{name}_store"))
    lane = [Range(Lane.SCHEDULED)]
    calls = {
        "outlook": lambda: store.outlook().due,
        "claim": lambda: take(receiver_of(store), terms=TERMS).leased,
        "scan": lambda: store.scan(MIDDLE.key, 5),
        "write": lambda: store.write([[Put(row(f"later#{n}", 2), 1)] for n in (8, 9)]),
        "purge": lambda: store.purge(NOW + MANY, 5),
    }
    for index in Index:
        for options in {}, {"after": MIDDLE}, {"after": MIDDLE, "descending": True}:
            calls[f"{index} {options}"] = lambda x=index, o=options: store.page(
                x, lane, limit=5, **o
            )

    def cost(call):
        before = rows_read(name, store)
        assert call()
        return rows_read(name, store) - before

    costs = {what: cost(call) for what, call in calls.items()}
    assert {what: count for what, count in costs.items() if not 0 < count < FEW} == {}


@pytest.mark.parametrize("name", stores.params("mysql"))
def test_a_long_list_of_keys_is_still_looked_up(request, name):
    store = request.getfixturevalue(f"{name}_store")
    insert(store, *(row(f"k{n}") for n in range(9000)))
    keys, before = [f"k{n}" for n in range(6000)], rows_read(name, store)
    assert len(store.get_many(keys)) == len(keys)
    assert len(keys) <= rows_read(name, store) - before < len(keys) + FEW
