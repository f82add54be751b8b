"""Cancel a group.

Raising the group's epoch is what stops its jobs, as each checks it when it starts. Marking their
rows as cancelled is bookkeeping, which may lag.
"""

from collections import Counter
from functools import partial

from msgspec.structs import replace

from duebell.backends.store import Index, Range
from duebell.base.errors import Unavailable, is_transient
from duebell.base.time import SECOND
from duebell.engine.context import Context
from duebell.engine.cursors import id_of, read_cursor, write_cursor
from duebell.engine.groups.cancel_check import cancel_with_group, group_cancelled, group_epoch
from duebell.engine.jobs.save import save_job
from duebell.engine.transactions.apply import apply, apply_one
from duebell.engine.transactions.transaction import Tx
from duebell.model.group import Group
from duebell.model.job import Job, State
from duebell.schemas.jobs import GroupCancellation

_MARKED_AT_ONCE = 2000
# A second pass finds the jobs that the index did not show yet.
_SECOND_PASS_AFTER = 10 * SECOND


def cancel_group(ctx: Context, name: str) -> GroupCancellation:
    def raise_epoch(tx: Tx) -> Group:
        epoch = group_epoch(tx, name) + 1
        return tx.save(Group(id=name, epoch=epoch, wake_at=tx.now + _SECOND_PASS_AFTER))

    group = apply_one(ctx, raise_epoch)
    try:
        return _mark(ctx, group)[0]
    except Unavailable:
        return GroupCancellation(group=name, cancelled=0, running=0, complete=False)


def wake_group(group: Group, tx: Tx) -> Group:
    return tx.save(replace(group, wake_at=tx.now + _SECOND_PASS_AFTER))


def continue_marking(ctx: Context, group: Group) -> None:
    """Mark the next page of the group's jobs. Sweeps call this while the group has a wake time."""
    cancellation, cursor = _mark(ctx, group)

    def note_progress(tx: Tx) -> None:
        if tx.get(Group, group.id) == group:
            wake_at = None if cancellation.complete else tx.now
            tx.save(replace(group, cursor=cursor, wake_at=wake_at))

    apply_one(ctx, note_progress)


def _mark(ctx: Context, group: Group) -> tuple[GroupCancellation, str | None]:
    """Mark one page of jobs as cancelled. Returns the counts, and the cursor to go on from."""
    after = read_cursor(group.cursor)
    entries = ctx.store.page(Index.GROUP, [Range(group.id)], limit=_MARKED_AT_ONCE, after=after)
    results = apply(ctx, [partial(_mark_job, id_of(entry)) for entry in entries])
    states = Counter(result for result in results if isinstance(result, State))
    # An unreadable job cannot start, so only an outage is worth another pass.
    failed = any(map(is_transient, results))
    more = len(entries) == _MARKED_AT_ONCE
    cursor = group.cursor if failed else write_cursor(entries[-1]) if more else None
    cancelled, running, done = states[State.CANCELLED], states[State.RUNNING], not (more or failed)
    result = GroupCancellation(group=group.id, cancelled=cancelled, running=running, complete=done)
    return result, cursor


def _mark_job(id: str, tx: Tx) -> State | None:
    job = tx.get(Job, id)
    if job is None or job.finished or not group_cancelled(tx, job):
        return None
    return job.state if job.cancel_requested else save_job(tx, cancel_with_group(job, tx)).state
