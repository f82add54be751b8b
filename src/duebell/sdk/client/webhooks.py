"""The client's calls about the secrets that sign webhooks. They need an admin key."""

from duebell.base.time import DurationLike
from duebell.schemas.webhooks import SecretInfo, SecretList
from duebell.sdk.client.transport import Section


class Webhooks(Section):
    def secrets(self) -> list[SecretInfo]:
        """Those that sign now, newest first."""
        return self._http.call(SecretList, "GET", "webhooks", "secrets").items

    def rotate(self, *, overlap: DurationLike | None = None) -> list[SecretInfo]:
        """Make a new secret. Earlier ones sign beside it for `overlap`."""
        # Each repeat would make another secret, and could push out the one that receivers hold.
        return self._http.call(
            SecretList,
            "POST",
            "webhooks",
            "secrets",
            "rotate",
            body={"overlap": overlap},
            once=True,
        ).items
