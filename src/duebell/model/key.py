from enum import StrEnum

from duebell.model.record import Lane, Places, Record
from duebell.model.time import Instant


class Role(StrEnum):
    VIEWER = "viewer"
    PRODUCER = "producer"
    ADMIN = "admin"


class ApiKey(Record, frozen=True, kw_only=True):
    """The key itself is never stored. The id is the start of its digest."""

    kind = "key"

    digest: str
    name: str
    role: Role
    created_at: Instant
    revoked_at: Instant | None = None

    def places(self) -> Places:
        return Places(lane=(Lane.KEYS, self.created_at))
