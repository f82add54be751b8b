"""`task.schedule` inside a consumer: straight to the engine, with no HTTP and no key."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from duebell.base import jsontext
from duebell.base.errors import Invalid
from duebell.engine.context import Context
from duebell.engine.transactions.commit import unwrap
from duebell.model.views import job_view

if TYPE_CHECKING:
    from duebell.model.answers import JobInfo


class DirectSubmitter:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def submit(self, body: Mapping[str, object], *, replace: bool = False) -> JobInfo:
        # Most handlers schedule nothing, and need not load pydantic's models.
        from duebell.engine.jobs import submit
        from duebell.model.answers import JobInfo
        from duebell.model.requests import JobRequest

        # Through JSON, so that a job means here exactly what it would over HTTP.
        request = JobRequest.parse(jsontext.load_body(jsontext.dump(body)))
        if not replace:
            job, _ = unwrap(submit.submit(self._ctx, [request])[0])
        elif request.id:
            job, _ = submit.put(self._ctx, request.id, request)
        else:
            raise Invalid("id: is required with replace=True")
        return JobInfo.model_validate(jsontext.load(jsontext.dump(job_view(job, request.payload))))
