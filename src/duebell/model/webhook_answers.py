"""The shapes of answers about signing secrets."""

from datetime import datetime

from duebell.model.answers import Answer


class SecretInfo(Answer):
    secret: str
    created_at: datetime
    expires_at: datetime | None


class SecretList(Answer):
    items: list[SecretInfo]
    cursor: str | None
