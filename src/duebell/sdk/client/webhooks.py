"""The client's calls about the secrets that sign webhooks. They need an admin key."""

from duebell.base.time import DurationLike
from duebell.schemas.webhooks import SecretInfo, SecretList
from duebell.sdk.client.transport import Transport


class Webhooks:
    def __init__(self, transport: Transport) -> None:
        self._http = transport

    def secrets(self) -> list[SecretInfo]:
        """Those that sign now, newest first."""
        return SecretList.model_validate(
            self._http.request("GET", "v1", "webhooks", "secrets")
        ).items

    def rotate(self, *, overlap: DurationLike | None = None) -> list[SecretInfo]:
        """Make a new secret. Earlier ones sign beside it for `overlap`."""
        # Each repeat would make another secret, and could push out the one that receivers hold.
        response = self._http.request(
            "POST", "v1", "webhooks", "secrets", "rotate", body={"overlap": overlap}, once=True
        )
        return SecretList.model_validate(response).items
