"""The client's calls about the scheduler itself."""

from collections.abc import Iterator, Sequence
from typing import Literal

from duebell.base.time import DurationLike
from duebell.schemas.keys import AuditInfo, KeyInfo, NewKey
from duebell.schemas.queues import QueuePage, QueueStatus
from duebell.schemas.workers import WorkerInfo
from duebell.sdk.client.transport import Transport


class Workers:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def list(self, *, page_size: int | None = None) -> Iterator[WorkerInfo]:
        """The workers seen lately, newest first."""
        items = self._http.pages("v1", "workers", query={"limit": page_size})
        return map(WorkerInfo.model_validate, items)


class Queues:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def list(self) -> Sequence[QueueStatus]:
        return QueuePage.model_validate(self._http.request("GET", "v1", "queues")).items

    def pause(self, name: str, *, note: str | None = None) -> QueueStatus:
        response = self._http.request("POST", "v1", "queues", name, "pause", body={"note": note})
        return QueueStatus.model_validate(response)

    def resume(self, name: str) -> QueueStatus:
        return QueueStatus.model_validate(
            self._http.request("POST", "v1", "queues", name, "resume")
        )


class Keys:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def create(
        self,
        name: str,
        *,
        role: Literal["viewer", "producer", "admin"] = "producer",
        expires_in: DurationLike | None = None,
    ) -> NewKey:
        """The answer's `key` is shown this once."""
        body = {"name": name, "role": role, "expires_in": expires_in}
        return NewKey.model_validate(self._http.request("POST", "v1", "keys", body=body, once=True))

    def list(self, *, page_size: int | None = None) -> Iterator[KeyInfo]:
        items = self._http.pages("v1", "keys", query={"limit": page_size})
        return map(KeyInfo.model_validate, items)

    def revoke(self, id: str) -> KeyInfo:
        return KeyInfo.model_validate(self._http.request("DELETE", "v1", "keys", id))


class Audit:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def list(
        self, *, action: str | None = None, target: str | None = None, page_size: int | None = None
    ) -> Iterator[AuditInfo]:
        """Who changed what, newest first. `action` matches a prefix."""
        query = {"action": action, "target": target, "limit": page_size}
        return map(AuditInfo.model_validate, self._http.pages("v1", "audit", query=query))
