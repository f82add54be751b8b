"""API keys. They are long and random, so a plain hash is enough, and any format will do."""

import hashlib
import hmac
import secrets

from msgspec.structs import replace

from duebell.engine.context import Context
from duebell.engine.ledger import read
from duebell.engine.settle import apply_one
from duebell.engine.tx import Tx
from duebell.model.errors import Unauthorized
from duebell.model.key import ApiKey, Role

_ID_LENGTH = 16


def new_secret() -> str:
    # Not from the engine's randomness, which tests seed. The prefix helps secret scanners.
    return f"dbk_{secrets.token_hex(24)}"


def register(ctx: Context, secret: str, name: str, role: Role) -> ApiKey:
    digest = _digest(secret)

    def change(tx: Tx) -> ApiKey:
        id = digest[:_ID_LENGTH]
        return tx.save(ApiKey(id=id, digest=digest, name=name, role=role, created_at=tx.now))

    return apply_one(ctx, change)


def revoke(ctx: Context, id: str) -> ApiKey:
    def change(tx: Tx) -> ApiKey:
        key = tx.require(ApiKey, id)
        if key.revoked_at is not None:
            return key
        return tx.save(replace(key, revoked_at=tx.now, kept_until=tx.now + ctx.retention))

    return apply_one(ctx, change)


def authenticate(ctx: Context, secret: str) -> ApiKey:
    """Reads the row each time, so that a revocation takes effect at once."""
    digest = _digest(secret)
    key = read(ctx, lambda tx: tx.get(ApiKey, digest[:_ID_LENGTH]))
    if key is None or not hmac.compare_digest(key.digest, digest):
        raise Unauthorized("Authorization: this key is not known here")
    if key.revoked_at is not None:
        raise Unauthorized("Authorization: this key was revoked")
    return key


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
