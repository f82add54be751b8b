"""The routes about jobs."""

from functools import partial
from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Query

from duebell.api.routing import Call, Reply, Routes, reply
from duebell.base.batches import try_each, with_accepted
from duebell.base.errors import DuebellError, Invalid
from duebell.base.time import format_time
from duebell.engine.groups import cancel
from duebell.engine.jobs import edit, listing, submit
from duebell.engine.jobs.replay import replay
from duebell.engine.transactions.commit import unwrap
from duebell.model.answers import GroupCancellation, JobBatchResult, JobInfo, JobPage
from duebell.model.fields import require_id
from duebell.model.requests import JobBatch, JobFilter, JobPatch, JobQuery, JobRequest
from duebell.model.views import View, job_view, problem_view

routes = Routes()


@routes.add("POST", "/v1/jobs", {201: JobInfo, 200: JobInfo})
def create_job(call: Call, body: JobRequest) -> Reply:
    """Create a job

    The same id and body again give 200 and the same job.
    """
    job, created = unwrap(submit.submit(call.ctx, [body])[0])
    return reply(job_view(job, body.payload if created else None), 201 if created else 200)


@routes.add("POST", "/v1/jobs/batch", {200: JobBatchResult})
def create_jobs(call: Call, body: JobBatch) -> Reply:
    """Create up to 500 jobs

    Each succeeds or fails on its own. The answer has an item for each, in order.
    """
    results = with_accepted(partial(submit.submit, call.ctx), try_each(JobRequest.parse, body.jobs))
    return reply({"items": [_batch_item(result) for result in results]})


def _batch_item(result: submit.Submitted | Exception) -> View:
    if isinstance(result, DuebellError):
        return {"status": result.status, "error": problem_view(result)}
    job, created = unwrap(result)
    return {"status": 201 if created else 200, "job": job_view(job)}


@routes.add("GET", "/v1/jobs", {200: JobPage})
def list_jobs(call: Call, query: Annotated[JobQuery, Query()]) -> Reply:
    """List jobs

    A page may be short, or empty, and still have a cursor. Go on until the cursor is null.
    """
    page = listing.list_jobs(call.ctx, query)
    return reply({"items": [job_view(job) for job in page.items], "cursor": page.cursor})


@routes.add("GET", "/v1/jobs/<id>", {200: JobInfo})
def get_job(call: Call, id: str) -> Reply:
    """Read a job"""
    return reply(job_view(*listing.get_job(call.ctx, id)))


@routes.add("PUT", "/v1/jobs/<id>", {201: JobInfo, 200: JobInfo})
def put_job(call: Call, id: str, body: JobRequest) -> Reply:
    """Create or replace a job

    200 if it replaced one that had not started. With an Idempotency-Key header, a repeat of
    the request finds the job that it made, even once that job has run.
    """
    require_id(id)
    if body.id not in (None, id):
        raise Invalid("id: the body and the path name different jobs")
    job, created = submit.put(call.ctx, id, body, call.headers.get("idempotency-key"))
    if not created:
        call.audit("job.replace", id, detail=f"due {format_time(job.run_at)}")
    return reply(job_view(job, body.payload), 201 if created else 200)


@routes.add("PATCH", "/v1/jobs/<id>", {200: JobInfo})
def change_job(call: Call, id: str, body: JobPatch) -> Reply:
    """Move a job, or change its payload, before it starts"""
    job = edit.patch(call.ctx, id, body)
    if body.moves:
        call.audit("job.move", id, detail=f"due {format_time(job.run_at)}")
    if body.sets_payload:
        call.audit("job.edit", id, detail="payload")
    return reply(job_view(job, body.payload if body.sets_payload else None))


@routes.add("DELETE", "/v1/jobs/<id>", {200: JobInfo})
def cancel_job(call: Call, id: str) -> Reply:
    """Cancel a job

    A running job shows cancel_requested: its attempt goes on, and nothing follows it.
    """
    job = edit.cancel(call.ctx, id)
    call.audit("job.cancel", id)
    return reply(job_view(job))


@routes.add("POST", "/v1/jobs/<id>/retry", {200: JobInfo})
def replay_job(call: Call, id: str) -> Reply:
    """Replay a dead job"""
    job = replay(call.ctx, id)
    call.audit("job.replay", id)
    return reply(job_view(job))


@routes.add("POST", "/v1/groups/<group>/cancel", {200: GroupCancellation})
def cancel_group(call: Call, group: str) -> Reply:
    """Cancel a group's unfinished jobs

    None of them starts after this answer. If complete is false, some are still to be marked.
    """
    JobFilter.parse({"group": group})
    cancellation = cancel.cancel_group(call.ctx, group)
    call.audit("group.cancel", group, detail=f"{cancellation.cancelled} cancelled")
    return reply({"group": group, **cancellation._asdict()})
