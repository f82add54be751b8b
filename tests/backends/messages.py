from types import SimpleNamespace

from msgspec.structs import replace

from duebell.backends.queue import Pool
from duebell.backends.shared import Leases
from duebell.backends.store import Put, Result
from duebell.base.time import SECOND
from duebell.model.record import JobColumns, Message
from duebell.runtime.cluster.receiver import StoreReceiver
from tests.backends.rows import row, versions

NOW = 1_900_000_000 * SECOND
TERMS = {"plain": "1 1 1 1"}


def message(id, after=0, queue="a"):
    return Message(queue, "job", str(id), ticket=2**62 + 1, due=NOW + round(after * SECOND))


def columns(task):
    return JobColumns("queued", task, "a", None, 0, NOW, NOW, None, None, True)


def save(store, *messages, task=None, format=1):
    """Write each message with its row, whether or not that exists."""
    rows = [replace(row(f"{m.kind}#{m.id}"), format=format) for m in messages]
    stored = versions(store, *(row.key for row in rows))
    job = task and columns(task)
    puts = [[Put(r, stored.get(r.key), m, job)] for r, m in zip(rows, messages, strict=True)]
    assert store.write(puts) == [Result.WRITTEN] * len(puts)


def receiver_of(store):
    return StoreReceiver(SimpleNamespace(now=lambda: NOW), store)


def take(receiver, after=0, name="a", limit=99, terms=None):
    leases = Leases(terms or {}, NOW + 10 * SECOND, token=100)
    return receiver.claim([Pool((name,), limit)], NOW + round(after * SECOND), leases)


def poll(receiver, after=0, name="a", limit=99):
    """The ids of the messages that a node gets."""
    return [taken.id for taken in take(receiver, after, name, limit).messages]
