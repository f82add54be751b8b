"""The shapes of answers about signing secrets."""

from datetime import datetime

from duebell.model.answers import Response


class SecretInfo(Response):
    secret: str
    created_at: datetime
    expires_at: datetime | None


class SecretList(Response):
    items: list[SecretInfo]
    cursor: str | None
