"""The sweeper in Lambda: a tick from EventBridge, or a batch from its own queue."""

from collections.abc import Mapping
from typing import Any

from duebell.base.errors import Unavailable
from duebell.base.log import log
from duebell.engine.context import Context
from duebell.engine.monitoring import gauges
from duebell.engine.sweeper import sweep, timer_messages
from duebell.model.record import CONTROL_QUEUE
from duebell.runtime.aws.lambda_receiver import LambdaReceiver
from duebell.runtime.telemetry.cloudwatch import Metrics


def handle_sweeper_event(
    ctx: Context, metrics: Metrics, event: Mapping[str, Any]
) -> dict[str, Any]:
    if "Records" not in event:
        sweep.tick(ctx)
        _report_gauges(ctx, metrics)
        return {}
    receiver = LambdaReceiver(ctx, CONTROL_QUEUE)
    receiver.load(event)
    while (due := receiver.next_due([CONTROL_QUEUE])) is not None:
        ctx.clock.sleep(max(due - ctx.clock.now(), 0))
        ready = receiver.take(CONTROL_QUEUE, ctx.clock.now(), len(event["Records"]))
        receiver.fail(timer_messages.handle(ctx, ready))
    return receiver.response()


def _report_gauges(ctx: Context, metrics: Metrics) -> None:
    try:
        found = gauges.measure(ctx)
    except Unavailable as error:
        log.warning("The sweep is done, but health could not be measured: %s", error)
        return
    # Counted only here, so that alarms which have gone blind show as a silent sweeper.
    metrics.count("Sweeps")
    metrics.time("OldestOverdue", found.oldest_overdue)
    metrics.time("OldestUnstarted", found.oldest_unstarted)
    metrics.gauge("LateSchedules", found.late_schedules)
    metrics.gauge("FailuresInARow", found.failures_in_a_row)
    metrics.gauge("QueuesWithoutWorker", len(found.queues_without_worker))
    for queue in found.queues_without_worker:
        log.warning("Queue %s has no live worker", queue, extra={"queue": queue})
