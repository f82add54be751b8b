"""The sweeper in Lambda: a tick from EventBridge, or a batch from its own queue."""

from collections.abc import Mapping
from typing import Any

from duebell.backends.memory import MemoryQueue
from duebell.engine import control, sweep
from duebell.engine.context import Context
from duebell.model.record import CONTROL_QUEUE
from duebell.runtime.sqs_batch import SqsBatch


def handle_sweeper_event(ctx: Context, event: Mapping[str, Any]) -> dict[str, Any]:
    if "Records" not in event:
        sweep.tick(ctx)
        return {}
    batch = SqsBatch(ctx, event, CONTROL_QUEUE)
    inbox = MemoryQueue()
    inbox.publish(batch.messages, ctx.clock.now())
    while (due := inbox.next_due([CONTROL_QUEUE])) is not None:
        ctx.clock.sleep(max(due - ctx.clock.now(), 0))
        ready = inbox.take(CONTROL_QUEUE, ctx.clock.now(), len(batch.messages))
        batch.fail(control.handle(ctx, ready))
    return batch.response()
