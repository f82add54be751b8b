"""Requests that are within the size of a body, and could still take much time or memory."""

import json
from datetime import timedelta

import pytest

from duebell.base import bounds
from tests.support import START
from tests.support.cost import calls_made, memory_used

ROOM = bounds.BODY_BYTES - 5000
DATES = [START.date() + timedelta(days) for days in range(1000)]
SATURDAY = "2027-01-09T09:00Z"


def many(item):
    return b"[%s]" % b",".join([item] * (ROOM // (len(item) + 1)))


def fields():
    return b"{%s}" % b",".join(b'"%d":0' % n for n in range(50_000))


def deep_chain(depth, size=ROOM):
    return b'{"then":[' * depth + b'{"payload":"%s"}' % (b"x" * size) + b"]}" * depth


BODIES = {
    "422 then: the chain is more than 10 jobs deep": ("jobs", lambda: deep_chain(220)),
    "422 then: has over 2000 items; 40 is": ("jobs", lambda: b'{"then":%s}' % many(b"{}")),
    "413 payload: is 4189": ("jobs", lambda: b'{"payload":%s}' % many(b"[]")),
    "422 tsk: unknown field": ("jobs", lambda: b'{"tsk":%s}' % many(b"0.1")),
    "422 body: has over 2000 fields": ("jobs", fields),
    "422 body: has over 2000 items": ("jobs", lambda: many(b"[]")),
    "422 headers: has over 2000 fields": ("jobs", lambda: b'{"headers":%s}' % fields()),
    "422 run_at: ": ("jobs", lambda: b'{"run_at":"%s"}' % (b"x" * ROOM)),
    "422 jobs: has over 2000 items; 500 is": ("jobs/batch", lambda: b'{"jobs":%s}' % many(b"{}")),
    "422 calendar.dates: has over 2000 items; 1000 is": (
        "schedules/preview",
        lambda: b'{"calendar":{"dates":%s}}' % many(b"0.1"),
    ),
}


@pytest.mark.parametrize("expected", BODIES)
def test_a_huge_body_is_rejected_by_name_in_little_memory(local, expected):
    route, make = BODIES[expected]
    body = make()
    local.request("POST", f"/v1/{route}", {})
    response, megabytes = memory_used(lambda: local.request("POST", f"/v1/{route}", body))
    assert f"{response.status} {response.json['detail']}".startswith(expected)
    assert megabytes < 40
    assert len(response.text) < 1000


def test_values_are_counted_across_the_whole_body(local, monkeypatch):
    monkeypatch.setattr(bounds, "BODY_VALUES", 5000)
    response = local.request("POST", "/v1/jobs/batch", {"jobs": [{"then": [{}] * 30}] * 200})
    assert response.json["detail"] == "body: has over 5000 values outside its payloads"


def test_a_job_far_past_a_limit_fails_alone_in_its_batch(local):
    body = b'{"jobs":[%s,%s,{"task":"echo"}]}' % (deep_chain(220, size=1), fields())
    items = local.request("POST", "/v1/jobs/batch", body).json["items"]
    assert [item["status"] for item in items] == [422, 422, 201]


def test_the_deepest_chain_fits_in_the_deepest_request(local):
    job = {"task": "echo", "retry": {"attempts": 1}}
    for _ in range(bounds.CHAIN_DEPTH - 1):
        job = {"task": "echo", "then": [job]}
    body = {"owner": "o", "schedules": [{"id": "s", "every": "1h", "job": job}]}
    assert local.request("POST", "/v1/schedules/sync", body).status == 200


def test_a_large_body_keeps_its_nulls_and_its_escaped_names(local):
    job = json.dumps({"task": "echo", "payload": "x" * 20_000}).replace("payload", r"p\u0061yload")
    response = local.request("POST", "/v1/jobs/batch", f'{{"jobs":[null,{job},null]}}'.encode())
    assert [item["status"] for item in response.json["items"]] == [422, 201, 422]


@pytest.mark.parametrize(
    "timing",
    [
        lambda n: {"cron": f"{n} 9 * * SAT", "calendar": {"weekends": True}},
        lambda n: {"cron": f"{n} 9 25 12 *", "calendar": {"holidays": "DE"}},
        lambda n: {"every": 7 * 86_400 + n, "start_at": SATURDAY, "calendar": {"weekends": True}},
    ],
    ids=["Saturdays", "holidays", "weekly intervals"],
)
def test_timings_that_never_fire_are_found_out_cheaply(local, timing):
    def put(numbers):
        batch = [{"id": f"s{n}", "job": {"task": "echo"}, **timing(n)} for n in numbers]
        return local.request("POST", "/v1/schedules/batch", {"schedules": batch}).json["items"]

    put([0])
    items, calls = calls_made(lambda: put(range(1, 21)))
    assert all("never fires" in item["error"]["detail"] for item in items)
    assert calls / len(items) < 3000


@pytest.mark.parametrize("on_match", ["skip", "next", "previous"])
@pytest.mark.parametrize("rule", [{"every": "1m"}, {"every": 61.001}, {"cron": "0 9 * * *"}])
def test_a_preview_across_a_long_run_of_days_off_is_cheap(local, rule, on_match):
    body = rule | {"calendar": {"dates": DATES[2:], "on_match": on_match}, "timezone": "CET"}
    local.request("POST", "/v1/schedules/preview", body)
    body |= {"count": 1000, "after": DATES[1].isoformat() + "T20:00"}
    response, calls = calls_made(lambda: local.request("POST", "/v1/schedules/preview", body))
    assert len(response.json["next"]) == 1000
    assert calls < 150_000
