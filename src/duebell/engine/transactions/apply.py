"""Every write goes through `apply`: a commit, and then the after-commit work that it leaves."""

from collections.abc import Sequence
from typing import TypeVar

from duebell.engine.context import Context
from duebell.engine.transactions.after_commit import run_after_commit
from duebell.engine.transactions.commit import Change, commit, unwrap
from duebell.engine.transactions.transaction import Snapshot

T = TypeVar("T")


def apply(
    ctx: Context, changes: Sequence[Change[T]], seen: Snapshot | None = None
) -> list[T | Exception]:
    """Commit the changes, then run the after-commit work of the jobs that they saved."""
    done = commit(ctx, changes, seen)
    run_after_commit(ctx, done.saved)
    return done.results


def apply_one(ctx: Context, change: Change[T]) -> T:
    return unwrap(apply(ctx, [change])[0])
