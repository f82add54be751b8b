import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from duebell.engine.security import api_keys
from duebell.model.security.api_key import Role

SECRETS = "/v1/webhooks/secrets"


def secrets(scheduler):
    return [item["secret"] for item in scheduler.request("GET", SECRETS).json["items"]]


def accepts(secret, got):
    try:
        Webhook(secret).verify(got.body, got.headers)
    except WebhookVerificationError:
        return False
    return True


def test_the_official_verifier_accepts_a_delivery_and_rejects_a_changed_one(
    scheduler, send, receiver
):
    send(payload={"amount": 10})
    [secret], [got] = secrets(scheduler), receiver.got
    assert accepts(secret, got)
    assert not accepts(secret, got._replace(body=b'{"amount":99}'))
    assert not accepts(secret, got._replace(headers=got.headers | {"webhook-id": "msg_other"}))


def test_the_old_secret_signs_for_a_day_after_a_rotation(scheduler, send, receiver):
    [old] = secrets(scheduler)
    new = scheduler.request("POST", f"{SECRETS}/rotate").json["items"][0]["secret"]
    scheduler.advance(hours=23)
    send()
    assert [accepts(secret, receiver.got[-1]) for secret in (new, old)] == [True, True]
    scheduler.advance(hours=1)
    send()
    assert [accepts(secret, receiver.got[-1]) for secret in (new, old)] == [True, False]
    assert secrets(scheduler) == [new]


def test_five_secrets_is_the_most_and_no_overlap_revokes_them_all(scheduler):
    statuses = [scheduler.request("POST", f"{SECRETS}/rotate").status for _ in range(6)]
    assert statuses == [200] * 5 + [409]
    earlier = secrets(scheduler)
    scheduler.request("POST", f"{SECRETS}/rotate", {"overlap": 0})
    [only] = secrets(scheduler)
    assert only not in earlier


@pytest.mark.parametrize(("method", "path"), [("GET", SECRETS), ("POST", f"{SECRETS}/rotate")])
def test_secrets_need_an_admin_key(local, method, path):
    api_keys.register(local.ctx, "other", "billing", Role.PRODUCER)
    assert local.request(method, path, headers={"Authorization": "Bearer other"}).status == 403
