"""The routes about the scheduler itself."""

from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Query

from duebell.api.routing import Call, Reply, Routes, reply
from duebell.engine import workers
from duebell.model.answers import WorkerPage
from duebell.model.requests import PageQuery
from duebell.model.views import worker_view

routes = Routes()


@routes.add("GET", "/v1/workers", {200: WorkerPage})
def list_workers(call: Call, query: Annotated[PageQuery, Query()]) -> Reply:
    """List the workers seen in the last six hours, newest first"""
    page, now = workers.list_workers(call.ctx, query), call.ctx.clock.now()
    return reply({"items": [worker_view(item, now) for item in page.items], "cursor": page.cursor})
