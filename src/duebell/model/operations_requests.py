"""The requests about the scheduler itself."""

from typing import Literal, Self

from pydantic import StrictBool, model_validator

from duebell.model.fields import Name, PositiveSpan, Request, reject
from duebell.model.requests import JobFilter, PageQuery
from duebell.model.security.api_key import Role


class KeyRequest(Request):
    name: Name
    role: Role = Role.PRODUCER
    expires_in: PositiveSpan | None = None


class AuditQuery(PageQuery):
    action: Name | None = None
    target: str | None = None


class StatsQuery(Request):
    window: Literal["1h", "6h", "24h", "7d"] = "1h"


class BulkRequest(JobFilter):
    all: StrictBool = False
    dry_run: StrictBool = False
    cursor: str | None = None

    @model_validator(mode="after")
    def _check_scope(self) -> Self:
        if not self.all and all(getattr(self, name) is None for name in JobFilter.model_fields):
            raise reject("all", "give a filter such as task, or set all to mean every job")
        return self
