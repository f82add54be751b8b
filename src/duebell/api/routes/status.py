"""The routes about the scheduler itself."""

from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Query

from duebell.api.routes.queues import queue_view
from duebell.api.routing import Call, Reply, Routes, reply
from duebell.base.time import HOUR, MINUTE, to_datetime
from duebell.base.version import VERSION
from duebell.engine.monitoring import overview, stats, status, workers
from duebell.model.answers import WorkerPage
from duebell.model.operations_answers import Stats, Status, Upcoming
from duebell.model.operations_requests import StatsQuery
from duebell.model.operations_views import tally_view
from duebell.model.requests import PageQuery
from duebell.model.views import seconds_view, time_view, worker_view

routes = Routes()

_WINDOWS = {
    "1h": (MINUTE, 60),
    "6h": (5 * MINUTE, 72),
    "24h": (20 * MINUTE, 72),
    "7d": (2 * HOUR, 84),
}


@routes.add("GET", "/v1/workers", {200: WorkerPage})
def list_workers(call: Call, query: Annotated[PageQuery, Query()]) -> Reply:
    """List the workers seen in the last six hours, newest first"""
    page, now = workers.list_workers(call.ctx, query), call.ctx.clock.now()
    return reply({"items": [worker_view(item, now) for item in page.items], "cursor": page.cursor})


@routes.add("GET", "/v1/status", {200: Status})
def get_status(call: Call) -> Reply:
    """Say what is wrong, in words"""
    found = status.check(call.ctx)
    return reply(
        {
            "name": call.ctx.name,
            "version": VERSION,
            "now": to_datetime(found.now),
            "caller": {"name": call.actor.name, "role": call.role},
            "ok": not found.problems,
            "problems": [problem._asdict() for problem in found.problems],
            "swept_at": time_view(found.heartbeat.swept_at if found.heartbeat else None),
            "oldest_overdue": seconds_view(found.oldest_overdue),
            "counts": found.counts,
            "counts_limit": status.COUNTED_UP_TO,
            "queues": [queue_view(call.ctx, pause) for pause in found.pauses.values()],
            "live_workers": len(found.workers),
        }
    )


@routes.add("GET", "/v1/stats", {200: Stats})
def get_stats(call: Call, query: Annotated[StatsQuery, Query()]) -> Reply:
    """Count the jobs that ended, over time

    Lateness is in seconds, from a sample of up to 100 jobs for each sweep.
    """
    step, count = _WINDOWS[query.window]
    points, heartbeat = stats.series(call.ctx, step, count)
    return reply(
        {
            "step": seconds_view(step),
            "counted_to": time_view(heartbeat.counted_to[0] if heartbeat else None),
            "points": [tally_view(at, tally) for at, tally in points.items()],
        }
    )


@routes.add("GET", "/v1/upcoming", {200: Upcoming})
def list_upcoming(call: Call) -> Reply:
    """List the jobs and schedules that are due next"""
    items = [
        {
            "at": to_datetime(at),
            "kind": r.kind,
            "id": r.id,
            "task": r.spec.task,
            "queue": r.spec.queue,
        }
        for at, r in overview.upcoming(call.ctx)
    ]
    return reply({"items": items})
