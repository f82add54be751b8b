"""These compare text, since a JSON parser in the test would hide a changed digit."""

import pytest

from duebell.base import bounds

AWKWARD = (
    '{"":9007199254740993,"tenth":0.1,"huge":1e400,"zeros":[1.10,-0,1E+2],'
    '"long":0.1234567890123456789012345678901234567891,'
    r'"nul":"a\u0000b","emoji":["🔔","\ud83d\udd14"],"payload":{"jobs":[1.0]}}'
)
PAYLOADS = {
    "small": AWKWARD,
    "large": f'[{AWKWARD},"{"x" * 5000}"]',
    "largest": f'"{"x" * (bounds.PAYLOAD_BYTES - 2)}"',
    "deepest": "[" * bounds.NESTING + "]" * bounds.NESTING,
}
each_payload = pytest.mark.parametrize("payload", PAYLOADS.values(), ids=PAYLOADS)


def body(payload, id="a", queue="default"):
    return f'{{"id":"{id}","task":"echo","queue":"{queue}","payload":{payload}}}'.encode()


@each_payload
def test_a_payload_comes_back_unchanged_by_every_way_in(scheduler, payload):
    scheduler.request("POST", "/v1/jobs", body(payload, "post"))
    scheduler.request("PUT", "/v1/jobs/put", body(payload, "put"))
    scheduler.request("POST", "/v1/jobs/batch", b'{"jobs":[%s]}' % body(payload, "batch"))
    scheduler.request("POST", "/v1/jobs", body("null", "patch"))
    scheduler.request("PATCH", "/v1/jobs/patch", f'{{"payload":{payload}}}'.encode())
    for id in "post", "put", "batch", "patch":
        assert f'"payload":{payload},' in scheduler.request("GET", f"/v1/jobs/{id}").text


@each_payload
def test_a_payload_reaches_a_plain_queue_unchanged(cloud, payload):
    cloud.request("POST", "/v1/jobs", body(payload, queue="events"))
    cloud.advance(1)
    [message] = cloud.take_messages("events")
    assert f'"payload":{payload},' in message


def test_payloads_that_differ_only_beyond_a_float_are_different_requests(local):
    local.request("POST", "/v1/jobs", body("0.10000000000000000001"))
    assert local.request("POST", "/v1/jobs", body("0.10000000000000000002")).status == 409


def test_a_list_shows_a_small_payload_and_flags_a_large_one(local):
    for size in "small", "large":
        local.request("POST", "/v1/jobs", body(PAYLOADS[size], size))
    response = local.request("GET", "/v1/jobs")
    omitted = {job["id"]: job["payload_omitted"] for job in response.json["items"]}
    assert omitted == {"small": False, "large": True}
    assert response.text.count(AWKWARD) == 1


def test_the_form_content_type_that_curl_sends_is_read_as_json(local):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    assert (
        local.request("POST", "/v1/jobs", body('"a+b=%41"'), headers).json["payload"] == "a+b=%41"
    )
