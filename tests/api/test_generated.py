"""Requests that Schemathesis makes from the served document.

The clock never advances, so no job runs and no generated webhook is sent. For a long run:
FUZZ_EXAMPLES=300 FUZZ_SEED=7 FUZZ_BACKEND=cloud pytest tests/api/test_generated.py --timeout 0
"""

import os

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.support import put_schedule, submit

pytestmark = pytest.mark.slow

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 3))
CHECKS = [status_code_conformance, content_type_conformance, response_schema_conformance]


@pytest.fixture
def target(request):
    scheduler = request.getfixturevalue(os.environ.get("FUZZ_BACKEND", "local"))
    submit(scheduler, id="known", group="known", delay=60)
    put_schedule(scheduler, "known", every="1h")
    return scheduler


def send(scheduler, case):
    options = case.as_transport_kwargs(base_url="http://127.0.0.1")
    parts = {name: options.get(name) for name in ("method", "url", "params", "json", "data")}
    prepared = requests.Request(**parts).prepare()
    body = prepared.body.encode() if isinstance(prepared.body, str) else prepared.body
    response = scheduler.request(prepared.method, prepared.path_url, body)
    assert response.status < 500, response.text
    return schemathesis.Response(
        status_code=response.status,
        headers={name: [value] for name, value in response.headers.items()},
        content=response.text.encode(),
        request=prepared,
        elapsed=0,
        verify=False,
    )


def exercise(scheduler, operation):
    modes = [GenerationMode.POSITIVE]
    if operation.body or operation.query:
        modes.append(GenerationMode.NEGATIVE)

    @seed(int(os.environ.get("FUZZ_SEED", 1)))
    @settings(
        max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
    )
    @given(st.one_of([operation.as_strategy(mode) for mode in modes]), st.booleans())
    def check(case, unknown):
        if not unknown:
            case.path_parameters = dict.fromkeys(case.path_parameters, "known")
        case.validate_response(send(scheduler, case), checks=CHECKS)

    check()


def test_no_generated_request_fails_the_server_or_gets_an_undocumented_response(target, subtests):
    schema = schemathesis.openapi.from_dict(target.request("GET", "/openapi.json").json)
    schema.config.update(base_url="http://127.0.0.1")
    operations = [found.ok() for found in schema.get_all_operations()]
    assert len(operations) > 30
    for operation in sorted(operations, key=lambda each: each.method.upper() == "DELETE"):
        with subtests.test(operation.label):
            exercise(target, operation)
