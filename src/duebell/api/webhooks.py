"""The routes about the secrets that sign webhooks."""

from duebell.api.routing import Call, Reply, Routes, reply
from duebell.engine import signing
from duebell.model.errors import Forbidden
from duebell.model.key import Role
from duebell.model.signing import SigningSecret
from duebell.model.views import time_view
from duebell.model.webhook_answers import SecretList
from duebell.model.webhook_requests import DEFAULT_OVERLAP, RotateRequest

routes = Routes()


@routes.add("GET", "/v1/webhooks/secrets", {200: SecretList})
def list_webhook_secrets(call: Call) -> Reply:
    """List the secrets that sign webhooks, newest first

    Needs an admin key.
    """
    _require_admin(call)
    return _reply(signing.active_secrets(call.ctx))


@routes.add("POST", "/v1/webhooks/secrets/rotate", {200: SecretList})
def rotate_webhook_secret(call: Call, body: RotateRequest | None = None) -> Reply:
    """Make a new signing secret

    Earlier ones sign beside it for `overlap`, 24 hours by default. Needs an admin key.
    """
    _require_admin(call)
    overlap = DEFAULT_OVERLAP if body is None or body.overlap is None else body.overlap
    return _reply(signing.rotate(call.ctx, overlap))


def _require_admin(call: Call) -> None:
    # Whoever reads a secret can forge a delivery.
    if call.key and call.key.role is not Role.ADMIN:
        raise Forbidden(f"Authorization: signing secrets need an admin key, not a {call.key.role}")


def _reply(secrets: list[SigningSecret]) -> Reply:
    items = [
        {
            "secret": item.secret,
            "created_at": time_view(item.created_at),
            "expires_at": time_view(item.expires_at),
        }
        for item in secrets
    ]
    return reply({"items": items, "cursor": None})
