"""Keys, audit entries and tallies as the API shows them."""

from duebell.base.time import Instant, to_datetime
from duebell.model.security.api_key import StoredKey
from duebell.model.security.audit import AuditEntry
from duebell.model.stats import Tally
from duebell.model.views import View, seconds_view, time_view


def key_view(key: StoredKey, now: Instant) -> View:
    return {
        "id": key.id,
        "name": key.name,
        "role": key.role,
        "state": key.state(now),
        "created_at": to_datetime(key.created_at),
        "expires_at": time_view(key.expires_at),
        "revoked_at": time_view(key.revoked_at),
    }


def audit_view(entry: AuditEntry) -> View:
    return {
        "at": to_datetime(entry.at),
        "actor": entry.actor,
        "key_id": entry.key_id,
        "action": entry.action,
        "target": entry.target,
        "detail": entry.detail,
    }


def tally_view(at: Instant, tally: Tally) -> View:
    mean = tally.lateness_sum // tally.sampled if tally.sampled else None
    return {
        "at": to_datetime(at),
        "succeeded": tally.succeeded,
        "dead": tally.dead,
        "cancelled": tally.cancelled,
        "lateness_mean": seconds_view(mean),
        "lateness_max": seconds_view(tally.lateness_max if tally.sampled else None),
    }
