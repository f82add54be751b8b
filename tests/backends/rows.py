from duebell.backends.store import Put, Result, Row
from duebell.model.record import Places


def row(key, version=1, **places):
    return Row(key, version, 1, "{}", Places(**places))


def insert(store, *rows):
    assert store.write([[Put(row, None)] for row in rows]) == [Result.WRITTEN] * len(rows)


def versions(store, *keys):
    return {key: row.version for key, row in store.get_many(keys).items()}
