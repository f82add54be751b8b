"""The client's calls about the scheduler itself."""

from collections.abc import Iterator

from duebell.model.answers import WorkerInfo
from duebell.sdk.transport import Transport


class Workers:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def list(self, *, page_size: int | None = None) -> Iterator[WorkerInfo]:
        """The workers seen lately, newest first."""
        items = self._http.pages("v1", "workers", query={"limit": page_size})
        return map(WorkerInfo.model_validate, items)
