"""Hands jobs to plain queues."""

from duebell.model.record import RELAY_QUEUE
from duebell.model.spec import RELAY_TIMEOUT
from duebell.runtime.aws import start_function
from duebell.runtime.lambda_consumer import LambdaConsumer
from duebell.targets.plain import PlainQueues

_, ctx = start_function()
assert ctx.outbox is not None

handler = LambdaConsumer(ctx, PlainQueues(ctx.outbox), RELAY_QUEUE, RELAY_TIMEOUT).handle
