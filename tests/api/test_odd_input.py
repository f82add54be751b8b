"""Values that no generator is likely to try, in every place that takes a value."""

import base64
import json
import os
from urllib.parse import quote

import pytest

from tests.support import put_schedule, submit

JOB = {
    "task": "echo",
    "group": "g",
    "retry": {"attempts": 2, "backoff": 1, "max_backoff": 1},
    "limit": {"key": "k", "concurrency": 1, "rate": 1, "per": 1},
    "timeout": 1,
    "expires_after": 1,
    "payload": 1,
    "then": [{"task": "echo", "delay": 1}],
}
TIMING = {
    "timezone": "Pacific/Kiritimati",
    "calendar": {"holidays": "DE", "dates": ["2027-12-24"], "on_match": "skip"},
    "start_at": "2027-01-01T00:00Z",
    "end_at": "2028-01-01T00:00Z",
}
POLICY = {"jitter": 1, "misfire_grace": 1, "alert_after": 1, "max_runs": 5, "name": "n"}
PAST = "2027-01-06T09:00Z"
BODIES = [
    ("POST", "/v1/jobs", JOB | {"run_at": PAST, "queue": "default"}),
    ("PUT", "/v1/jobs/b", {"task": "echo", "delay": 1, "id": "b", "timezone": "UTC"}),
    ("POST", "/v1/jobs/batch", {"jobs": [{"task": "echo", "payload": 1}]}),
    ("PATCH", "/v1/jobs/a", {"delay": 1, "payload": 1}),
    ("POST", "/v1/jobs/retry", {"error": "e", "since": PAST, "until": PAST, "cursor": ""}),
    ("PUT", "/v1/schedules/t", {"cron": "0 9 * * *", "job": {"task": "echo"}} | TIMING | POLICY),
    ("PATCH", "/v1/schedules/s", {"every": "1h", "job": {"task": "echo", "payload": 1}}),
    ("POST", "/v1/schedules/preview", {"every": "1d", "after": PAST, "count": 2} | TIMING),
    ("POST", "/v1/schedules/s/trigger", {"scheduled_for": PAST, "note": "n", "payload": 1}),
    ("POST", "/v1/schedules/s/backfill", {"start": PAST, "end": PAST, "force": True}),
    ("POST", "/v1/schedules/s/pause", {"note": "n"}),
    ("POST", "/v1/keys", {"name": "k", "expires_in": 1}),
    ("POST", "/v1/webhooks/secrets/rotate", {"overlap": 1}),
]
TEXTS = [
    *("", "\0", "a\0", "\ue000", "\U0010ffff" * 200, "9" * 5000, "²", "\u00a01\u00a0"),
    *("0001-01-01T00:00+23:59", "9999-12-31T23:59-23:59", "0001-01-01", "9999-12-31"),
    *("1970-01-01T00:00+23:59", "2199-12-31T23:59:59-23:59", "36525d", "0.000001"),
]
VALUES = [
    *map(json.dumps, TEXTS),
    *("null", "-0.0", "1e999", "1e-999999999", "1e99999999999999999999", "9" * 5000, str(2**63)),
    *(r'"\ud800"', r'{"\u0000":1}', "[" * 300 + "]" * 300, "[" * 50_000 + "]" * 50_000),
    '{"then":[' * 300 + "{}" + "]}" * 300,
]
CURSORS = [
    base64.urlsafe_b64encode(text.encode()).decode()
    for text in [
        *(f'[{at},"job#a"]' for at in (-1, 0, 10**17 - 1, 10**17, 2**64, "1e999")),
        *(json.dumps([0, key]) for key in ("", "\0", "\ud800", "k" * 1000, "\U0010ffff" * 250)),
        "[" * 5000,
    ]
]


@pytest.fixture
def api(request):
    """The clock never advances. FUZZ_BACKEND=cloud tries the same on moto."""
    scheduler = request.getfixturevalue(os.environ.get("FUZZ_BACKEND", "local"))
    submit(scheduler, id="a", delay=60)
    put_schedule(scheduler, every="1h")
    return scheduler


def with_a_hole(value):
    """The value once for each of its parts, with "HOLE" in that part's place."""
    yield "HOLE"
    if isinstance(value, dict):
        yield from (value | {name: v} for name in value for v in with_a_hole(value[name]))
    elif isinstance(value, list):
        yield from ([part] for part in with_a_hole(value[0]))


def failures(api, requests):
    return [
        f"{method} {url[:80]} {body!r:.600}"
        for method, url, body in requests
        if api.request(method, url, body).status >= 500
    ]


@pytest.mark.parametrize(("method", "url", "body"), BODIES, ids=[url for _, url, _ in BODIES])
def test_no_odd_value_in_a_body_fails_the_server(api, method, url, body):
    assert api.request(method, url, body).status < 300
    texts = [json.dumps(each).replace('"HOLE"', v) for each in with_a_hole(body) for v in VALUES]
    assert failures(api, [(method, url, text.encode()) for text in texts]) == []
    views = ["jobs", "schedules", "upcoming", "status", "keys", "audit"]
    assert failures(api, [("GET", f"/v1/{view}", None) for view in views]) == []


def test_no_odd_value_in_a_path_or_a_query_fails_the_server(api):
    values = [*map(quote, TEXTS), "%ff", "%ed%a0%80", "%", "x" * 100_000]
    requests = []
    for path, operations in api.request("GET", "/openapi.json").json["paths"].items():
        for method, operation in operations.items():
            for parameter in operation.get("parameters", []):
                name = parameter["name"]
                url = path if parameter["in"] == "path" else f"{path}?{name}={{{name}}}"
                for value in values + CURSORS * (name == "cursor"):
                    body = {} if method == "post" else None
                    requests.append((method, url.replace(f"{{{name}}}", value), body))
    assert len(requests) > 500
    assert failures(api, requests) == []


@pytest.mark.parametrize("prefix", ["%00", "s%EE%80%80", "é"])
def test_a_prefix_that_no_id_can_have_matches_nothing(api, prefix):
    assert api.request("GET", f"/v1/schedules?prefix={prefix}").json["items"] == []


@pytest.mark.parametrize("span", ["36525d", 0.000001])
def test_the_longest_and_shortest_spans_can_be_run_and_read(local, span, caplog):
    terms = {"retry": {"attempts": 2, "backoff": span, "max_backoff": span}}
    terms |= {"limit": {"key": "k", "rate": 1, "per": span}}
    for steps in ["fail"], [f"retry {span}"], [f"snooze {span}", "ok"]:
        submit(local, *steps, **terms)
    submit(local, then=[{"task": "echo", "delay": span}], expires_after=span)
    submit(local, run_at="2199-12-31T23:59:59-23:59", expires_after=span)
    submit(local, run_at=0)
    put_schedule(local, cron="* * * * *", misfire_grace=span, alert_after=span)
    local.advance(minutes=2)
    for view in "jobs", "schedules", "upcoming", "status", "stats":
        assert local.request("GET", f"/v1/{view}").status == 200
    assert [record.message for record in caplog.records if record.exc_info] == []


def test_triggering_an_id_too_long_for_dynamodb_finds_nothing(cloud):
    assert cloud.request("POST", f"/v1/schedules/{'x' * 3000}/trigger", {}).status == 404
