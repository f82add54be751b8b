"""`task.schedule` inside a consumer: straight to the engine, with no HTTP and no key."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from duebell.base import jsontext
from duebell.base.errors import Invalid
from duebell.engine.context import Context
from duebell.engine.transactions.commit import unwrap

if TYPE_CHECKING:
    from duebell.schemas.jobs import JobInfo


class DirectSubmitter:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def submit(self, body: Mapping[str, object], *, replace: bool = False) -> JobInfo:
        # Most handlers schedule nothing, and need not load pydantic's models.
        from duebell.engine.jobs import submit
        from duebell.schemas.base import dump_response
        from duebell.schemas.jobs import JobInfo, JobRequest, job_info

        # Through JSON, so that a job means here exactly what it would over HTTP.
        request = JobRequest.parse(jsontext.load_body(jsontext.dump(body)))
        if not replace:
            job, _ = unwrap(submit.submit(self._ctx, [request])[0])
        elif request.id:
            job, _ = submit.put(self._ctx, request.id, request)
        else:
            raise Invalid("id: is required with replace=True")
        return JobInfo.model_validate(jsontext.load(dump_response(job_info(job, request.payload))))
