"""The client's calls about jobs."""

from collections.abc import Mapping
from uuid import uuid4

from duebell.model.answers import JobInfo
from duebell.model.errors import Invalid
from duebell.sdk.transport import Transport


class Jobs:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def submit(self, body: Mapping[str, object], *, replace: bool = False) -> JobInfo:
        """Create a job from its body, as the HTTP API takes it."""
        if not replace:
            return self._call("POST", body=_with_id(body))
        if not body.get("id"):
            raise Invalid("id: is required with replace=True")
        headers = {"Idempotency-Key": uuid4().hex}
        answer = self._http.request(
            "PUT", "v1", "jobs", str(body["id"]), body=body, headers=headers
        )
        return JobInfo.model_validate(answer)

    def get(self, id: str) -> JobInfo:
        return self._call("GET", id)

    def cancel(self, id: str) -> JobInfo:
        return self._call("DELETE", id)

    def _call(self, method: str, *path: str, body: object = None) -> JobInfo:
        return JobInfo.model_validate(self._http.request(method, "v1", "jobs", *path, body=body))


def _with_id(body: Mapping[str, object]) -> Mapping[str, object]:
    """With an id, a request that is sent twice creates one job."""
    return body if body.get("id") is not None else {**body, "id": uuid4().hex}
