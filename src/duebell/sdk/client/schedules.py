"""The client's calls about schedules."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any, Unpack

from duebell.base.errors import NotFound
from duebell.base.time import TimeLike
from duebell.schemas.jobs import JobInfo
from duebell.schemas.schedule_actions import BackfillResult, SyncResult
from duebell.schemas.schedules import ScheduleBatchItem, ScheduleInfo, SchedulePage
from duebell.schemas.timing import Preview
from duebell.sdk.client.batches import send_batch, with_id
from duebell.sdk.client.options import ScheduleFields, ScheduleFilter, TriggerOptions
from duebell.sdk.client.transport import Transport
from duebell.sdk.schedule_options import TimingOptions


class Schedules:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def put(self, id: str, **fields: Unpack[ScheduleFields]) -> ScheduleInfo:
        """Create or replace a schedule. It needs `job`, and `cron` or `every`."""
        return ScheduleInfo.model_validate(self._call("PUT", id, body=fields))

    def batch(self, schedules: Iterable[Mapping[str, object]]) -> Sequence[ScheduleBatchItem]:
        """Put up to 500, each with its `id`. Each succeeds or fails on its own."""
        items = send_batch(self._http, "schedules", list(schedules))
        return [ScheduleBatchItem.model_validate(item) for item in items]

    def get(self, id: str) -> ScheduleInfo:
        return ScheduleInfo.model_validate(self._call("GET", id))

    def list(
        self, *, page_size: int | None = None, **filters: Unpack[ScheduleFilter]
    ) -> Iterator[ScheduleInfo]:
        """Every match, by id, fetched a page at a time."""
        items = self._http.pages("v1", "schedules", query={**filters, "limit": page_size})
        return map(ScheduleInfo.model_validate, items)

    def page(
        self,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        **filters: Unpack[ScheduleFilter],
    ) -> SchedulePage:
        query = {**filters, "limit": limit, "cursor": cursor}
        return SchedulePage.model_validate(
            self._http.request("GET", "v1", "schedules", query=query)
        )

    def update(self, id: str, **fields: Unpack[ScheduleFields]) -> ScheduleInfo:
        """Change the fields that are given. None restores a field's default."""
        return ScheduleInfo.model_validate(self._call("PATCH", id, body=fields))

    def delete(self, id: str) -> None:
        def delete(is_repeat: bool) -> None:
            # On a repeat, a missing schedule means that an earlier try deleted it.
            with suppress(NotFound) if is_repeat else nullcontext():
                self._http.request("DELETE", "v1", "schedules", id, once=True)

        self._http.retrying(delete)

    def pause(self, id: str, *, note: str | None = None) -> ScheduleInfo:
        return ScheduleInfo.model_validate(self._call("POST", id, "pause", body={"note": note}))

    def resume(self, id: str) -> ScheduleInfo:
        return ScheduleInfo.model_validate(self._call("POST", id, "resume"))

    def trigger(self, schedule_id: str, /, **options: Unpack[TriggerOptions]) -> JobInfo:
        """Make one extra run, now. `id` names the job."""
        response = self._call("POST", schedule_id, "trigger", body=with_id(options))
        return JobInfo.model_validate(response)

    def backfill(
        self, id: str, start: TimeLike, end: TimeLike, *, dry_run: bool = False, force: bool = False
    ) -> BackfillResult:
        """Run the past times in a range that have no run."""
        body = {"start": start, "end": end, "dry_run": dry_run, "force": force}
        return BackfillResult.model_validate(self._call("POST", id, "backfill", body=body))

    def preview(
        self,
        cron: str | None = None,
        *,
        after: TimeLike | None = None,
        count: int = 5,
        **timing: Unpack[TimingOptions],
    ) -> Preview:
        """A timing's next times, and its description. Nothing is stored."""
        body = {"cron": cron, "after": after, "count": count, **timing}
        return Preview.model_validate(self._call("POST", "preview", body=body))

    def sync(
        self,
        owner: str,
        schedules: Sequence[Mapping[str, object]],
        *,
        prune: bool = False,
        dry_run: bool = False,
    ) -> SyncResult:
        """Make an owner's schedules match a list. `prune` deletes those that it lacks."""
        body = {"owner": owner, "schedules": schedules, "prune": prune, "dry_run": dry_run}
        response = self._http.request("POST", "v1", "schedules", "sync", body=body)
        return SyncResult.model_validate(response)

    def _call(self, method: str, *path: str, body: object = None) -> Any:
        return self._http.request(method, "v1", "schedules", *path, body=body)
