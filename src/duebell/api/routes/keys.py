"""The routes about API keys, and the audit record."""

from typing import Annotated

from aws_lambda_powertools.event_handler.openapi.params import Query

from duebell.api.routing import Call, Reply, Routes, reply
from duebell.engine.security import api_keys, audit
from duebell.model.operations_answers import AuditPage, KeyInfo, KeyPage, NewKey
from duebell.model.operations_requests import AuditQuery, KeyRequest
from duebell.model.operations_views import audit_view, key_view
from duebell.model.requests import PageQuery

routes = Routes()


@routes.add("POST", "/v1/keys", {201: NewKey})
def create_key(call: Call, body: KeyRequest) -> Reply:
    """Make a key

    It is shown this once, as only its hash is stored.
    """
    secret = api_keys.new_secret()
    key = api_keys.register(call.ctx, secret, body.name, body.role, body.expires_in, call.actor)
    return reply(key_view(key, call.ctx.clock.now()) | {"key": secret}, 201)


@routes.add("GET", "/v1/keys", {200: KeyPage})
def list_keys(call: Call, query: Annotated[PageQuery, Query()]) -> Reply:
    """List keys, newest first"""
    page, now = api_keys.list_keys(call.ctx, query), call.ctx.clock.now()
    return reply({"items": [key_view(key, now) for key in page.items], "cursor": page.cursor})


@routes.add("DELETE", "/v1/keys/<id>", {200: KeyInfo})
def revoke_key(call: Call, id: str) -> Reply:
    """Revoke a key, with effect at once"""
    return reply(key_view(api_keys.revoke(call.ctx, id, call.actor), call.ctx.clock.now()))


@routes.add("GET", "/v1/audit", {200: AuditPage})
def list_audit(call: Call, query: Annotated[AuditQuery, Query()]) -> Reply:
    """List who changed what, newest first

    `action` matches a prefix, such as "schedule.".
    """
    page = audit.list_entries(call.ctx, query)
    return reply({"items": list(map(audit_view, page.items)), "cursor": page.cursor})
