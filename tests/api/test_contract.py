"""Answers are built as plain dicts, so only these tests hold them to the declared models."""

import re
from pathlib import Path

from duebell.model.answers import Problem
from tests.support import submit

DOCS = Path(__file__).parents[2] / "docs" / "api.md"


def operations(local):
    paths = local.request("GET", "/openapi.json").json["paths"]
    return {(method.upper(), path) for path, methods in paths.items() for method in methods}


def test_every_route_answers_with_exactly_its_declared_model(local):
    submit(local, "fail", id="dead", retry={"attempts": 1})
    local.advance(1)
    job = {"task": "echo", "group": "g", "timeout": 1.5}
    calls = {
        "create_job": ("/v1/jobs", job),
        "create_jobs": ("/v1/jobs/batch", {"jobs": [job, {}]}),
        "list_jobs": ("/v1/jobs?limit=1", None),
        "get_job": ("/v1/jobs/dead", None),
        "put_job": ("/v1/jobs/a", job),
        "change_job": ("/v1/jobs/a", {"delay": 5}),
        "cancel_job": ("/v1/jobs/a", None),
        "replay_job": ("/v1/jobs/dead/retry", None),
        "cancel_group": ("/v1/groups/g/cancel", None),
        "list_webhook_secrets": ("/v1/webhooks/secrets", None),
        "rotate_webhook_secret": ("/v1/webhooks/secrets/rotate", None),
        "list_workers": ("/v1/workers", None),
        "check_health": ("/healthz", None),
    }
    for route in local.api.routes:
        if route.answers:
            answer = local.request(route.method, *calls.pop(route.handler.__name__))
            route.answers[answer.status].model_validate_json(
                answer.text, strict=True, extra="forbid"
            )
    assert calls == {}


def test_a_refusal_is_exactly_a_problem_document(local):
    text = local.request("GET", "/v1/jobs/a").text
    assert Problem.model_validate_json(text, strict=True, extra="forbid").title == "Not Found"


def test_openapi_lists_every_route(local):
    routes = {(r.method, re.sub(r"<(\w+)>", r"{\1}", r.path)) for r in local.api.routes}
    assert operations(local) == routes - {("GET", "/openapi.json")}


def test_openapi_defines_every_schema_that_it_refers_to(local):
    answer = local.request("GET", "/openapi.json")
    used = set(re.findall(r'"#/components/schemas/([^"]+)"', answer.text))
    assert {"JobRequest", "JobInfo", "Problem"} <= used <= set(answer.json["components"]["schemas"])


def test_the_manual_lists_every_route(local):
    documented = re.findall(r"^\| `([A-Z]+) (/\S*)` \|", DOCS.read_text(), re.MULTILINE)
    assert set(documented) == operations(local)
