"""The least role that each route needs. A route with no entry is refused to everyone."""

from duebell.model.security.api_key import Role

PUBLIC = None
VIEWER, PRODUCER, ADMIN = Role.VIEWER, Role.PRODUCER, Role.ADMIN

ROLES: dict[str, Role | None] = {
    # The console's files hold no data, and its sign-in page has to load without a key.
    "GET /": PUBLIC,
    "GET /console/<file>": PUBLIC,
    "GET /healthz": PUBLIC,
    "GET /openapi.json": VIEWER,
    "GET /metrics": VIEWER,
    "GET /v1/status": VIEWER,
    "GET /v1/stats": VIEWER,
    "GET /v1/upcoming": VIEWER,
    "GET /v1/dead-letters": VIEWER,
    "GET /v1/workers": VIEWER,
    "GET /v1/audit": VIEWER,
    "GET /v1/queues": VIEWER,
    "GET /v1/jobs": VIEWER,
    "GET /v1/jobs/<id>": VIEWER,
    "GET /v1/schedules": VIEWER,
    "GET /v1/schedules/<id>": VIEWER,
    "POST /v1/schedules/preview": VIEWER,
    "POST /v1/jobs": PRODUCER,
    "POST /v1/jobs/batch": PRODUCER,
    "PUT /v1/jobs/<id>": PRODUCER,
    "PATCH /v1/jobs/<id>": PRODUCER,
    "DELETE /v1/jobs/<id>": PRODUCER,
    "POST /v1/jobs/<id>/retry": PRODUCER,
    "POST /v1/groups/<group>/cancel": PRODUCER,
    "POST /v1/schedules/batch": PRODUCER,
    "PUT /v1/schedules/<id>": PRODUCER,
    "PATCH /v1/schedules/<id>": PRODUCER,
    "DELETE /v1/schedules/<id>": PRODUCER,
    "POST /v1/schedules/<id>/pause": PRODUCER,
    "POST /v1/schedules/<id>/resume": PRODUCER,
    "POST /v1/schedules/<id>/trigger": PRODUCER,
    "POST /v1/schedules/<id>/backfill": ADMIN,
    "POST /v1/schedules/sync": ADMIN,
    "POST /v1/jobs/retry": ADMIN,
    "POST /v1/jobs/cancel": ADMIN,
    "POST /v1/queues/<name>/pause": ADMIN,
    "POST /v1/queues/<name>/resume": ADMIN,
    "GET /v1/keys": ADMIN,
    "POST /v1/keys": ADMIN,
    "DELETE /v1/keys/<id>": ADMIN,
    # Whoever reads a secret can forge a delivery.
    "GET /v1/webhooks/secrets": ADMIN,
    "POST /v1/webhooks/secrets/rotate": ADMIN,
}
