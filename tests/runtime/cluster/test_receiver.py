"""What is particular to a queue whose messages are stored in their rows."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from unittest.mock import patch

import pytest
from msgspec.structs import replace

from duebell.backends.queue import WAIT_LIST_QUEUE, Pool
from duebell.backends.shared import Leases
from duebell.backends.store import Delete, Put, Result
from duebell.base.errors import Unavailable
from duebell.base.time import SECOND
from duebell.engine.sweeper.sweep import SHARD
from duebell.model.limit import LimitState
from duebell.model.queue import QueuePause
from duebell.model.record import CONTROL_QUEUE, FORMAT, JobColumns
from duebell.runtime.cluster.receiver import HIDDEN_FOR
from tests.backends.messages import NOW, TERMS, message, poll, receiver_of, save, take
from tests.backends.rows import insert, row
from tests.support import stores

TAKEN = HIDDEN_FOR / SECOND


@pytest.fixture(params=["sqlite", "postgres", "pgbouncer", *stores.params()])
def store(request):
    return request.getfixturevalue(f"{request.param}_store")


@pytest.fixture
def queues(store):
    """Two nodes' views of the same queues."""
    return receiver_of(store), receiver_of(store)


def test_a_message_that_was_never_published_is_found_by_a_poll(store, queues):
    one, _ = queues
    assert poll(one) == []
    save(store, message("x"))
    assert (one.due(), store.outlook().due) == ({}, {"a": NOW})
    assert poll(one) == ["x"]


def test_a_write_that_fails_stores_no_message(store, queues):
    insert(store, row("job#x"))
    assert store.write([[Put(row("job#x", 2), 9, message("x"))]]) == [Result.CONFLICT]
    assert poll(queues[0]) == []


def test_the_earliest_are_taken_first_and_the_next_time_is_known(store, queues):
    one, _ = queues
    save(store, message("c", -1), message("a", -3), message("b", -2))
    save(store, message("later", 2))
    assert [poll(one, limit=2), poll(one, limit=2)] == [["a", "b"], ["c"]]
    assert one.next_due(["a"]) == NOW + 2 * SECOND


def test_a_message_that_a_dead_node_took_comes_again(store, queues):
    one, other = queues
    save(store, message("x"))
    assert poll(one) == ["x"]
    assert [poll(other, after) for after in (0, TAKEN - 0.001, TAKEN)] == [[], [], ["x"]]


@pytest.mark.parametrize("write", [Put(row("job#x", 2), 1), Delete("job#x", 1)])
def test_a_message_goes_with_the_write_that_leaves_it_out(store, queues, write):
    save(store, message("x"))
    store.write([[write]])
    assert poll(queues[0], TAKEN) == []


def test_a_new_message_is_not_hidden_with_the_one_that_it_replaces(store, queues):
    one, other = queues
    save(store, message("x"))
    assert poll(one) == ["x"]
    save(store, replace(message("x"), ticket=5))
    assert poll(other) == ["x"]


def test_a_message_that_is_given_back_comes_at_its_new_time_to_any_node(store, queues):
    one, other = queues
    save(store, message("x"), message("y"))
    one.give_back(take(one).messages)
    assert one.next_due(["a"]) == NOW + SECOND
    assert [sorted(poll(other, after)) for after in (0.9, 1)] == [[], ["x", "y"]]


def test_giving_back_a_stale_message_does_not_delay_its_successor(store, queues):
    one, _ = queues
    save(store, replace(message("x"), ticket=5))
    one.give_back([message("x")])
    assert poll(one) == ["x"]


def test_racing_nodes_take_each_message_once(store):
    save(store, *map(message, range(300)))

    def drain(_):
        queue, taken = receiver_of(store), []
        while more := poll(queue, limit=7):
            taken += more
        return taken

    with ThreadPoolExecutor(5) as pool:
        taken = [id for part in pool.map(drain, range(5)) for id in part]
    assert sorted(map(int, taken)) == list(range(300))


def test_a_locked_row_is_passed_over_and_tried_again_soon(postgres_store):
    one = receiver_of(store := postgres_store)
    save(store, message("locked"), message("free"))
    with store.database.connect() as connection, connection.transaction():
        connection.execute("SELECT FROM duebell.rows WHERE key = 'job#locked' FOR UPDATE")
        assert poll(one) == ["free"]
    again = one.next_due(["a"])
    assert NOW < again < NOW + SECOND
    assert poll(one) == ["locked"]


def test_a_row_of_a_later_release_is_left_to_that_release(store, queues):
    save(store, message("x"), format=FORMAT + 1)
    assert (poll(queues[0]), queues[0].next_due(["a"])) == ([], None)


@pytest.mark.parametrize("text", ["a#b", "'; --", "100%s %(now)s", '{a,"b"}\\', "a\0\1b", "NULL"])
def test_awkward_ids_and_tasks_stay_text(store, queues, text):
    one, _ = queues
    one.tasks, one.left_to_others = [text.replace("\0", "")], {"a": None}
    save(store, message(text), task=one.tasks[0])
    assert poll(one) == [text]
    one.give_back([message(text)])
    assert poll(one, 1) == [text]


@pytest.mark.parametrize(
    ("elsewhere", "later"), [(["theirs"], ["stray"]), ([], ["stray", "theirs"]), (None, [])]
)
def test_a_node_takes_its_own_tasks_and_later_those_of_nobody(store, queues, elsewhere, later):
    one, _ = queues
    one.tasks, one.left_to_others, one.strays_after = ["own"], {"a": elsewhere}, 2 * SECOND
    for task in "own", "theirs", "stray":
        save(store, message(task), task=task)
    assert [sorted(poll(one, after)) for after in (0, 1, 2)] == [["own"], [], later]


def test_the_timers_of_wait_lists_have_a_queue_of_their_own(store, queues):
    save(store, replace(message("key", queue=CONTROL_QUEUE), kind=LimitState.kind))
    assert [poll(queues[0], name=n) for n in (CONTROL_QUEUE, WAIT_LIST_QUEUE)] == [[], ["key"]]


def test_a_message_with_no_row_stays_in_its_process(store, queues):
    own = queues[0]
    own.publish([replace(message("x"), kind=SHARD)], NOW)
    assert [poll(queues[1]), poll(own), poll(own, TAKEN)] == [[], ["x"], []]


def test_a_listener_is_woken_only_for_a_new_earliest_message(store, queues):
    one, woken = queues[0], threading.Event()
    save(store, message("first", 10))
    poll(one)
    one.listen(["a"], woken)
    one.publish([message("later", 20), message("elsewhere", queue="b")], NOW)
    assert not woken.is_set()
    one.publish([message("sooner", 5)], NOW)
    assert (woken.is_set(), one.next_due(["a"])) == (True, NOW + 5 * SECOND)


def test_an_outage_delays_a_message_without_a_tight_loop(store, queues):
    one, _ = queues
    save(store, message("x"))
    with patch.object(store, "_claim", side_effect=Unavailable("down")):
        assert poll(one) == []
    again = one.next_due(["a"])
    assert NOW < again <= NOW + SECOND
    assert poll(one) == ["x"]


def test_one_claim_serves_each_pool_in_its_queues_order_and_up_to_its_slots(store, queues):
    save(store, *(message(f"{q}{n}", n - 9, queue=q) for q in "abc" for n in range(3)))
    claimed = queues[0].claim([Pool(("b", "a"), 4), Pool(("c",), 1), Pool(("d",), 9)], NOW)
    assert sorted(each.id for each in claimed.messages) == ["a0", "b0", "b1", "b2", "c0"]
    assert {"a", "c"} <= queues[0].due().keys() <= {"a", "b", "c"}


def test_only_the_jobs_of_ready_tasks_are_leased(store, queues):
    one, other = queues
    save(store, message("x", -2), message("y", -1), task="plain")
    save(store, message("z"), task="gated")
    claimed = take(one, terms=TERMS)
    stored = store.get_many(["job#x", "job#y"]).values()
    assert {(r.key, r.version, r.claim) for r in claimed.leased} == {
        (r.key, r.version, f"100 {NOW} {NOW + 10 * SECOND} 1 1 1 1") for r in stored
    }
    assert ([each.id for each in claimed.messages], poll(other, 60)) == (["z"], ["z"])


def test_racing_nodes_lease_each_job_once_and_on_its_tasks_terms(store):
    terms = {"plain": "1 1 1 1", "patient": "2 2 2 2"}
    for task, ids in zip(terms, (range(0, 300, 2), range(1, 300, 2)), strict=True):
        save(store, *map(message, ids), task=task)

    def drain(node):
        receiver, leased = receiver_of(store), []
        for token in count(1000 * node):
            claimed = receiver.claim([Pool(("a",), 7 * node)], NOW, Leases(terms, NOW + 1, token))
            leased += claimed.leased
            if not claimed.next_due:
                break
        return leased

    with ThreadPoolExecutor(5) as pool:
        leased = [row for part in pool.map(drain, range(1, 6)) for row in part]
    stored = store.get_many([f"job#{id}" for id in range(300)])
    assert sorted((r.key, r.version, r.claim) for r in leased) == sorted(
        (r.key, r.version, r.claim) for r in stored.values()
    )
    assert all(stored[f"job#{id}"].claim.endswith(str(1 + id % 2)) for id in range(300))


def test_a_write_that_read_the_job_before_its_claim_conflicts(store, queues):
    save(store, message("x"), task="plain")
    take(queues[0], terms=TERMS)
    assert store.write([[Put(row("job#x", 2), 1)]]) == [Result.CONFLICT]


def test_the_leases_of_a_claim_whose_answer_is_lost_are_found_once_a_write_succeeds(store, queues):
    one, other = queues
    for id in "xy":
        listed = row(f"job#{id}", lane=("active", NOW))
        columns = JobColumns("queued", "plain", "a", None, 0, NOW, NOW, None, None, True)
        store.write([[Put(listed, None, message(id, -ord(id)), columns)]])
    other.claim([Pool(("a",), 1)], NOW, Leases(TERMS, NOW + 10 * SECOND, token=900))
    claim = store._claim

    def lose_answer(asked):
        claim(asked)
        raise Unavailable("no answer")

    with patch.object(store, "_claim", lose_answer):
        assert take(one, terms=TERMS).leased == []
    assert take(one, terms=TERMS).leased == []
    insert(store, row("any"))
    assert [each.key for each in take(one, terms=TERMS).leased] == ["job#x"]
    assert take(one, terms=TERMS).leased == []


def test_a_claim_reads_its_queues_pause_which_takes_no_slot(shared_store):
    save(shared_store, message(1), message(2, after=5), message(3, queue="b"))
    insert(shared_store, row(pause := QueuePause.key_of("a")))
    paused, other = (take(receiver_of(shared_store), name=name, limit=2) for name in "ab")
    assert (paused.messages, paused.next_due["a"] > NOW) == ([message(1)], True)
    assert (paused.rows[pause].version, other.rows[QueuePause.key_of("b")]) == (1, None)
