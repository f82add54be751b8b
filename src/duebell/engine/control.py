"""The sweeper's own queue."""

import logging
from collections.abc import Sequence

from duebell.engine import sweep
from duebell.engine.context import Context
from duebell.model.errors import Unavailable
from duebell.model.record import Message

log = logging.getLogger("duebell")


def handle(ctx: Context, due: Sequence[Message]) -> list[Message]:
    """Returns the messages that must come again."""
    failed = []
    for message in due:
        try:
            sweep.continue_shard(ctx, message)
        except Unavailable as error:
            log.warning("A sweep stopped short: %s", error)
            failed.append(message)
    return failed
