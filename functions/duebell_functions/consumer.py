"""Runs a user's handlers for the jobs of one queue."""

from duebell.model.time import SECOND
from duebell.runtime.aws import start_function
from duebell.runtime.lambda_consumer import LambdaConsumer
from duebell.runtime.loading import load_app
from duebell.sdk.handlers import AppHandlers

settings, ctx = start_function()
handlers = AppHandlers(load_app(settings.app or ""))
max_timeout = (settings.queues[settings.queue].max_timeout or 290) * SECOND

handler = LambdaConsumer(ctx, handlers, settings.queue, max_timeout).handle
