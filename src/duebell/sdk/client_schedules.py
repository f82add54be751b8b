"""The client's calls about schedules."""

from collections.abc import Mapping, Sequence

from duebell.model.schedule_answers import SyncResult
from duebell.sdk.transport import Transport


class Schedules:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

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
        answer = self._http.request("POST", "v1", "schedules", "sync", body=body)
        return SyncResult.model_validate(answer)
