"""What makes the client's creations safe to repeat, alone or in a batch."""

from collections.abc import Mapping, Sequence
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

    items, pauses = send(bodies), http.pauses()
    while left := [n for n, item in enumerate(items) if item["status"] == Unavailable.status]:
        try:
            next(pauses)
            again = send([bodies[n] for n in left])
        except (StopIteration, Unavailable):
            # The caller still needs to hear of the items that did land.
            break
        for n, item in zip(left, again, strict=True):
            items[n] = item
    return items
