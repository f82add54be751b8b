"""One turn of a consumer: record the attempts that have ended and start the next, together."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from duebell.base.errors import Contended, NewerFormat, Unreadable
from duebell.engine.attempts.consumer import Consumer
from duebell.engine.attempts.finish import finish
from duebell.engine.attempts.start import Skip, start
from duebell.engine.context import Context
from duebell.engine.groups.cancel_check import group_cancelled
from duebell.engine.transactions.commit import Change, commit, known
from duebell.model.attempts.report import Report
from duebell.model.attempts.work import Work
from duebell.model.job import Job
from duebell.model.queue_pause import Brake
from duebell.model.record import Message, Record

log = logging.getLogger("duebell")


class Ended(NamedTuple):
    work: Work
    report: Report | None


@dataclass
class Turn:
    taken: list[Message] = field(default_factory=list)
    """Every message that the turn was given. Those not listed below are done with."""
    started: list[Work] = field(default_factory=list)
    later: list[Message] = field(default_factory=list)
    """Valid, but not for here and now."""
    failed: list[Message] = field(default_factory=list)
    """The store was unavailable."""
    unreadable: list[Message] = field(default_factory=list)
    unrecorded: list[Ended] = field(default_factory=list)
    """To be passed to another turn."""
    saved: list[Record] = field(default_factory=list)
    """To be settled, once the new attempts are under way."""


def take_turn(
    ctx: Context, consumer: Consumer, ended: Sequence[Ended], due: Sequence[Message]
) -> Turn:
    changes: list[Change[Work | Skip | None]] = [partial(finish, *end) for end in ended]
    changes += [partial(start, consumer, message, ctx.token()) for message in due]
    starting = {message.id for message in due}
    # A start must not take a remembered row for the truth: it may decide to write nothing.
    seen = known(end.work.job for end in ended if end.work.job.id not in starting)
    brakes = {Brake.key_of(message.queue) for message in due}
    done = commit(ctx, changes, seen, read_first=[*map(Job.key_of, starting), *brakes])
    turn = Turn(taken=list(due), saved=done.saved)
    for end, result in zip(ended, done.results, strict=False):
        if isinstance(result, Exception):
            log.warning("The outcome of job %s is not recorded yet: %r", end.work.job.id, result)
            if not isinstance(result, NewerFormat | Unreadable):
                turn.unrecorded.append(end)
    for message, result in zip(due, done.results[len(ended) :], strict=True):
        _sort_start(turn, message, result)
    _recheck_groups(ctx, turn)
    return turn


def _sort_start(turn: Turn, message: Message, result: Work | Skip | Exception | None) -> None:
    if isinstance(result, Work):
        turn.started.append(result)
    elif result is Skip.LATER or isinstance(result, Contended):
        turn.later.append(message)
    elif isinstance(result, Exception):
        log.warning("Job %s could not be started: %r", message.id, result)
        hopeless = isinstance(result, NewerFormat | Unreadable)
        (turn.unreadable if hopeless else turn.failed).append(message)


def _recheck_groups(ctx: Context, turn: Turn) -> None:
    """A group may be cancelled between read and lease. A second read beats a transaction."""
    grouped = [work for work in turn.started if work.job.spec.group is not None]
    checks = [partial(group_cancelled, job=work.job) for work in grouped]
    for work, cancelled in zip(grouped, commit(ctx, checks).results, strict=True):
        if cancelled is not False:
            turn.started.remove(work)
            turn.unrecorded.append(Ended(work, None))
