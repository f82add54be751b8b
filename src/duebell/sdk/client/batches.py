"""What makes the client's creations safe to repeat, alone or in a batch."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from uuid import uuid4

from duebell.base.errors import Unavailable
from duebell.sdk.client.transport import Transport


def with_id(body: Mapping[str, object]) -> Mapping[str, object]:
    """With an id, a request that is sent twice creates one job."""
    return body if body.get("id") is not None else {**body, "id": uuid4().hex}


def send_batch(http: Transport, kind: str, bodies: Sequence[Mapping[str, object]]) -> list[Any]:
    """Items that the store could not take are sent again, under the same ids."""

    def send(bodies: Sequence[Mapping[str, object]]) -> list[Any]:
        return list(http.request("POST", "v1", kind, "batch", body={kind: bodies})["items"])

    def untaken() -> list[int]:
        return [n for n, item in enumerate(items) if item["status"] == Unavailable.status]

    def resend(is_repeat: bool) -> None:
        if is_repeat:
            left = untaken()
            for n, item in zip(left, send([bodies[n] for n in left]), strict=True):
                items[n] = item
        if untaken():
            raise Unavailable

    items = send(bodies)
    # Whatever happens to the rest, the caller needs to hear of the items that were stored.
    with suppress(Unavailable):
        http.retrying(resend)
    return items
