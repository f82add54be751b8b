"""The dispatcher in Lambda: run one batch, and leave nothing running afterwards."""

import logging
import os
import sys
from collections.abc import Mapping
from typing import Any, Protocol

from duebell.backends.memory import MemoryQueue
from duebell.base.time import SECOND, Duration, Instant
from duebell.engine.attempts.consumer import ConsumerConfig, Handlers
from duebell.engine.context import Context
from duebell.runtime.aws.sqs_batch import SqsBatch
from duebell.runtime.execution.dispatcher import Dispatcher, Pool
from duebell.runtime.submitter import DirectSubmitter
from duebell.runtime.telemetry.cloudwatch import Metrics
from duebell.sdk.submitter import bind

log = logging.getLogger("duebell")

# Kept back from the function's time, to record outcomes.
_RESERVE = 4 * SECOND
_RECORDING_TIME = 3 * SECOND
_LARGEST_BATCH = 10_000


class LambdaContext(Protocol):
    def get_remaining_time_in_millis(self) -> int: ...


class LambdaConsumer:
    def __init__(
        self, ctx: Context, metrics: Metrics, handlers: Handlers, queue: str, max_timeout: Duration
    ) -> None:
        self._ctx = ctx
        self._metrics = metrics
        self._queue = queue
        self._inbox = MemoryQueue()
        consumer = ConsumerConfig(
            handlers=handlers, default_timeout=max_timeout, max_timeout=max_timeout
        )
        self._dispatcher = Dispatcher(ctx, consumer, self._inbox, [Pool((queue,), _LARGEST_BATCH)])

    def handle(self, event: Mapping[str, Any], context: LambdaContext) -> dict[str, Any]:
        now = self._ctx.clock.now()
        self._dispatcher.stop_by(now + context.get_remaining_time_in_millis() * 1000 - _RESERVE)
        batch = SqsBatch(self._ctx, event, self._queue)
        self._inbox.publish(batch.messages, now)
        with self._metrics.flushed(), bind(DirectSubmitter(self._ctx)):
            self._drain(batch)
        response = batch.response()
        if self._dispatcher.attempts.has_stragglers():
            # Python cannot kill a thread, and Lambda would thaw it in the next invocation.
            # Every outcome is recorded, so the batch will be dropped as stale when it returns.
            log.error("A timed-out handler is still running, so this environment is being ended")
            sys.stdout.flush()
            os._exit(1)
        return response

    def _drain(self, batch: SqsBatch) -> None:
        dispatcher, clock = self._dispatcher, self._ctx.clock
        idle_since: Instant | None = None
        while True:
            turn = dispatcher.step()
            batch.send_again(turn.later)
            batch.fail(turn.failed + turn.unreadable)
            if dispatcher.attempts.running:
                idle_since = None
                dispatcher.wait()
                continue
            idle_since = idle_since or clock.now()
            until = dispatcher.next_step_at()
            # An outcome that still cannot be recorded is left to a sweep, as a lost lease.
            given_up = clock.now() > idle_since + _RECORDING_TIME
            if until is None or (given_up and not self._inbox.size([self._queue])):
                return
            clock.sleep(max(until - clock.now(), 0))
