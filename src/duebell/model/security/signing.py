"""The secrets that sign webhooks."""

from msgspec import Struct
from msgspec.structs import replace

from duebell.base.errors import Conflict
from duebell.base.time import Duration, Instant
from duebell.model.record import Record

MOST_SECRETS = 5


class SigningSecret(Struct, frozen=True, omit_defaults=True):
    secret: str
    created_at: Instant
    expires_at: Instant | None = None


class Keyring(Record, frozen=True, kw_only=True):
    """A deployment's signing secrets, newest first."""

    kind = "keyring"

    secrets: tuple[SigningSecret, ...] = ()

    def active(self, now: Instant) -> list[SigningSecret]:
        return [s for s in self.secrets if s.expires_at is None or s.expires_at > now]


def rotate(ring: Keyring, secret: str, overlap: Duration, now: Instant) -> Keyring:
    """Add a secret. Earlier ones expire within `overlap`, so zero revokes them all at once."""
    end = now + overlap
    earlier = [replace(s, expires_at=min(s.expires_at or end, end)) for s in ring.active(now)]
    kept = earlier if overlap else []
    if len(kept) >= MOST_SECRETS:
        raise Conflict(
            f"overlap: {MOST_SECRETS} secrets are signing already; "
            "wait for one to expire, or rotate with an overlap of 0"
        )
    return replace(ring, secrets=(SigningSecret(secret, now), *kept))
