"""The sweeper's own queue: schedules that are due, and shards that were handed on."""

import logging
from collections.abc import Sequence
from functools import partial

from duebell.engine import sweep
from duebell.engine.context import Context
from duebell.engine.schedules.fire import fire
from duebell.engine.settle import apply
from duebell.model.errors import Unavailable
from duebell.model.record import Message
from duebell.model.schedule import Schedule

log = logging.getLogger("duebell")

_TIMERS = {Schedule.kind: fire}


def handle(ctx: Context, due: Sequence[Message]) -> list[Message]:
    """Returns the messages that must come again."""
    timers = [message for message in due if message.kind in _TIMERS]
    results = apply(ctx, [partial(_TIMERS[message.kind], message) for message in timers])
    failures = {m: r for m, r in zip(timers, results, strict=True) if isinstance(r, Exception)}
    for message in due:
        if message.kind == sweep.SHARD:
            try:
                sweep.continue_shard(ctx, message)
            except Unavailable as error:
                failures[message] = error
    for message, failure in failures.items():
        log.warning("The %s %s was not dealt with: %r", message.kind, message.id, failure)
    # Anything else would fail again, and its row's wake time brings it back in any case.
    return [message for message, failure in failures.items() if type(failure) is Unavailable]
