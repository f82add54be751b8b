"""The routes about the secrets that sign webhooks."""

from duebell.api.routing import Call, Reply, Routes, reply
from duebell.engine.security import signing_secrets
from duebell.model.security.signing import SigningSecret
from duebell.model.views import time_view
from duebell.model.webhook_answers import SecretList
from duebell.model.webhook_requests import DEFAULT_OVERLAP, RotateRequest

routes = Routes()


@routes.add("GET", "/v1/webhooks/secrets", {200: SecretList})
def list_webhook_secrets(call: Call) -> Reply:
    """List the secrets that sign webhooks, newest first

    Needs an admin key.
    """
    return _reply(signing_secrets.active_secrets(call.ctx))


@routes.add("POST", "/v1/webhooks/secrets/rotate", {200: SecretList})
def rotate_webhook_secret(call: Call, body: RotateRequest | None = None) -> Reply:
    """Make a new signing secret

    Earlier ones sign beside it for `overlap`, 24 hours by default. Needs an admin key.
    """
    overlap = DEFAULT_OVERLAP if body is None or body.overlap is None else body.overlap
    secrets = signing_secrets.rotate(call.ctx, overlap)
    call.audit("secret.rotate", "webhooks")
    return _reply(secrets)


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
