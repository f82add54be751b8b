"""The routes about schedules."""

from functools import partial
from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Query
from msgspec import Raw

from duebell.api.routing import Call, Reply, Routes, reply
from duebell.base.batches import try_each, with_accepted
from duebell.base.errors import DuebellError, Invalid
from duebell.base.time import format_time, to_datetime
from duebell.engine.schedules import actions, backfill, define, listing, sync
from duebell.engine.schedules.diff import record_definitions
from duebell.engine.transactions.apply import apply_one
from duebell.engine.transactions.commit import unwrap
from duebell.model import schedule_answers as responses
from duebell.model import schedule_requests as requests
from duebell.model.answers import JobInfo
from duebell.model.fields import require_id
from duebell.model.schedule import Schedule
from duebell.model.schedule_answers import ScheduleInfo
from duebell.model.schedule_requests import NamedSchedule
from duebell.model.schedule_views import schedule_view
from duebell.model.views import View, job_view, problem_view

routes = Routes()


@routes.add("PUT", "/v1/schedules/<id>", {201: ScheduleInfo, 200: ScheduleInfo})
def put_schedule(call: Call, id: str, body: requests.ScheduleRequest) -> Reply:
    """Create or replace a schedule

    Unchanged timing keeps the next time, and leaving out `paused` keeps a pause.
    """
    require_id(id)
    if body.id not in (None, id):
        raise Invalid("id: the body and the path name different schedules")
    defined = apply_one(call.ctx, define.prepare(call.ctx, id, body))
    record_definitions(call.ctx, call.actor, [defined])
    return reply(_view(call, defined.after, body.job.payload), 200 if defined.before else 201)


@routes.add("POST", "/v1/schedules/batch", {200: responses.ScheduleBatchResult})
def put_schedules(call: Call, body: requests.ScheduleBatch) -> Reply:
    """Create or replace up to 500 schedules

    Each succeeds or fails on its own. The answer has an item for each, in order.
    """
    parsed = try_each(NamedSchedule.parse, body.schedules)
    results = with_accepted(partial(define.put_many, call.ctx), parsed)
    record_definitions(call.ctx, call.actor, results)
    return reply({"items": [_batch_item(call, result) for result in results]})


def _view(call: Call, schedule: Schedule, payload: Raw | None = None) -> View:
    return schedule_view(schedule, call.ctx.clock.now(), payload)


def _batch_item(call: Call, result: define.Defined | Exception) -> View:
    if isinstance(result, DuebellError):
        return {"status": result.status, "error": problem_view(result)}
    before, after = unwrap(result)
    return {"status": 200 if before else 201, "schedule": _view(call, after)}


@routes.add("POST", "/v1/schedules/sync", {200: responses.SyncResult})
def sync_schedules(call: Call, body: requests.SyncRequest) -> Reply:
    """Make an owner's schedules match a list

    What `duebell apply` calls. Nothing changes unless the whole list is sound.
    """
    return reply(sync.sync(call.ctx, body, call.actor))


@routes.add("POST", "/v1/schedules/preview", {200: responses.Preview})
def preview_schedule(call: Call, body: requests.PreviewRequest) -> Reply:
    """Show a timing's next times, and describe it"""
    times, description = listing.preview(call.ctx.clock.now(), body)
    return reply({"next": list(map(to_datetime, times)), "description": description})


@routes.add("GET", "/v1/schedules", {200: responses.SchedulePage})
def list_schedules(call: Call, query: Annotated[requests.ScheduleQuery, Query()]) -> Reply:
    """List schedules, by id"""
    page = listing.list_schedules(call.ctx, query)
    return reply({"items": [_view(call, item) for item in page.items], "cursor": page.cursor})


@routes.add("GET", "/v1/schedules/<id>", {200: ScheduleInfo})
def get_schedule(call: Call, id: str) -> Reply:
    """Read a schedule"""
    return reply(_view(call, *listing.get_schedule(call.ctx, id)))


@routes.add("PATCH", "/v1/schedules/<id>", {200: ScheduleInfo})
def change_schedule(call: Call, id: str, body: requests.SchedulePatch) -> Reply:
    """Change some fields of a schedule

    A null restores a field's default. `job` is replaced as a whole.
    """
    defined = apply_one(call.ctx, define.prepare(call.ctx, id, body))
    record_definitions(call.ctx, call.actor, [defined])
    return reply(_view(call, defined.after))


@routes.add("DELETE", "/v1/schedules/<id>", {200: ScheduleInfo})
def delete_schedule(call: Call, id: str) -> Reply:
    """Delete a schedule

    Runs that were waiting for their turn are cancelled. Other runs are left to finish.
    """
    view = _view(call, define.delete(call.ctx, id))
    call.audit("schedule.delete", id)
    return reply(view | {"state": "ended", "detail": "Deleted.", "next_run_at": None})


@routes.add("POST", "/v1/schedules/<id>/pause", {200: ScheduleInfo})
def pause_schedule(call: Call, id: str, body: requests.PauseRequest | None = None) -> Reply:
    """Pause a schedule"""
    note = body.note if body else None
    schedule = actions.set_paused(call.ctx, id, True, note)
    call.audit("schedule.pause", id, detail=note)
    return reply(_view(call, schedule))


@routes.add("POST", "/v1/schedules/<id>/resume", {200: ScheduleInfo})
def resume_schedule(call: Call, id: str) -> Reply:
    """Resume a schedule, from its next future time"""
    schedule = actions.set_paused(call.ctx, id, False)
    call.audit("schedule.resume", id)
    return reply(_view(call, schedule))


@routes.add("POST", "/v1/schedules/<id>/trigger", {201: JobInfo, 200: JobInfo})
def trigger_schedule(call: Call, id: str, body: requests.TriggerRequest | None = None) -> Reply:
    """Run a schedule's job now

    The schedule's next time stays as it is. With an `id`, a repeat gives 200 and the same job.
    """
    job, created = actions.trigger(call.ctx, id, body or requests.TriggerRequest())
    if created:
        call.audit("schedule.trigger", id, detail=f"job {job.id} {job.note or ''}".strip())
    return reply(job_view(job), 201 if created else 200)


@routes.add("POST", "/v1/schedules/<id>/backfill", {200: responses.BackfillResult})
def backfill_schedule(call: Call, id: str, body: requests.BackfillRequest) -> Reply:
    """Run the past times in a range that have no run"""
    found = backfill.backfill(call.ctx, id, body)
    items = [{"id": r.id, "scheduled_for": to_datetime(r.time), "exists": r.existed} for r in found]
    created = 0 if body.dry_run else sum(not run.existed for run in found)
    if created:
        span = f"{format_time(found[0].time)} to {format_time(found[-1].time)}"
        call.audit("schedule.backfill", id, detail=f"{created} runs, {span}")
    return reply({"dry_run": body.dry_run, "created": created, "items": items})
