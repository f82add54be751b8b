import pytest


@pytest.fixture
def while_running(script, local):
    """Make one request from inside the attempt of the job "busy", and return its response."""

    def call(method, url, body=None):
        responses = []

        @script.app.task("busy")
        def busy(payload, run):
            responses.append(local.request(method, url, body))

        local.request("POST", "/v1/jobs", {"id": "busy", "task": "busy", "group": "g"})
        local.advance(minutes=1)
        [response] = responses
        assert local.client.jobs.get("busy").state == "succeeded"
        return response

    return call
