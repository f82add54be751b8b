"""`task.schedule` inside a consumer: straight to the engine, with no HTTP and no key."""

from duebell.base.errors import Invalid
from duebell.base.request_body import load_body
from duebell.engine.context import Context
from duebell.engine.transactions.commit import unwrap
from duebell.sdk.submitter import JsonSubmitter


class DirectSubmitter(JsonSubmitter):
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def submit_json(self, body: bytes, replace: bool) -> bytes:
        # Most handlers schedule nothing, and need not load pydantic's models.
        from duebell.engine.jobs import submit
        from duebell.schemas.base import dump_response
        from duebell.schemas.jobs import JobRequest, job_info

        request = JobRequest.parse(load_body(body))
        if not replace:
            job, _ = unwrap(submit.submit(self._ctx, [request])[0])
        elif request.id:
            job, _ = submit.put(self._ctx, request.id, request)
        else:
            raise Invalid("id: is required with replace=True")
        return dump_response(job_info(job, request.payload))
