"""The routes for an incident: stop a queue, see what died, and replay or cancel in bulk."""

from duebell.api.routing import Call, Reply, Routes, reply
from duebell.base import jsontext
from duebell.base.time import to_datetime
from duebell.engine.context import Context, QueueInfo
from duebell.engine.jobs import bulk
from duebell.engine.monitoring import overview, status
from duebell.engine.queues.pause import set_paused
from duebell.model.operations_answers import BulkResult, DeadLetters, QueuePage, QueueStatus
from duebell.model.operations_requests import BulkRequest
from duebell.model.queue_pause import QueuePause
from duebell.model.schedule_requests import PauseRequest
from duebell.model.views import View, problem_view, time_view

routes = Routes()


@routes.add("GET", "/v1/queues", {200: QueuePage})
def list_queues(call: Call) -> Reply:
    """List the queues"""
    items = [queue_view(call.ctx, pause) for pause in status.read_pauses(call.ctx).values()]
    return reply({"items": items, "cursor": None})


@routes.add("POST", "/v1/queues/<name>/pause", {200: QueueStatus})
def pause_queue(call: Call, name: str, body: PauseRequest | None = None) -> Reply:
    """Pause a queue

    Running attempts go on. Other jobs wait as they fall due, and spend no attempts.
    """
    pause = set_paused(call.ctx, name, True, body.note if body else None)
    call.audit("queue.pause", name, detail=pause.note)
    return reply(queue_view(call.ctx, pause))


@routes.add("POST", "/v1/queues/<name>/resume", {200: QueueStatus})
def resume_queue(call: Call, name: str) -> Reply:
    """Resume a queue"""
    pause = set_paused(call.ctx, name, False)
    call.audit("queue.resume", name)
    return reply(queue_view(call.ctx, pause))


def queue_view(ctx: Context, pause: QueuePause) -> View:
    queue = ctx.queues.get(pause.id, QueueInfo())
    return {
        "name": pause.id,
        "kind": "plain" if queue.plain else "worker" if queue.worker else "consumer",
        "paused": pause.paused_at is not None,
        "paused_at": time_view(pause.paused_at),
        "note": pause.note,
    }


@routes.add("GET", "/v1/dead-letters", {200: DeadLetters})
def group_dead_jobs(call: Call) -> Reply:
    """Group the latest 1,000 dead jobs by task and error"""
    groups, complete = overview.dead_by_error(call.ctx)
    items = [
        {
            "task": jobs[0].spec.task,
            "reason": jobs[0].reason,
            "error_group": jobs[0].error_group,
            "count": len(jobs),
            "first_at": to_datetime(min(job.listed_at for job in jobs)),
            "last_at": to_datetime(max(job.listed_at for job in jobs)),
            "example_id": jobs[0].id,
        }
        for jobs in groups
    ]
    return reply({"items": items, "complete": complete})


@routes.add("POST", "/v1/jobs/retry", {200: BulkResult})
def replay_jobs(call: Call, body: BulkRequest) -> Reply:
    """Replay the dead jobs that match a filter

    Up to 500 at a time: send the request again with the cursor until that is null.
    """
    return _report(call, "jobs.replay", body, bulk.replay_matching(call.ctx, body))


@routes.add("POST", "/v1/jobs/cancel", {200: BulkResult})
def cancel_jobs(call: Call, body: BulkRequest) -> Reply:
    """Cancel the unfinished jobs that match a filter

    Up to 500 at a time: send the request again with the cursor until that is null.
    """
    return _report(call, "jobs.cancel", body, bulk.cancel_matching(call.ctx, body))


def _report(call: Call, action: str, request: BulkRequest, done: bulk.Bulk) -> Reply:
    if done.changed:
        given = request.model_fields_set - {"cursor", "dry_run"}
        scope = jsontext.dump({name: getattr(request, name) for name in sorted(given)}).decode()
        call.audit(action, "jobs", detail=f"{done.changed} matching {scope}")
    return reply(
        {
            "dry_run": request.dry_run,
            "matched": len(done.ids),
            "changed": done.changed,
            "ids": done.ids,
            "failures": [{"id": id, "error": problem_view(e)} for id, e in done.failures.items()],
            "cursor": done.cursor,
        }
    )
