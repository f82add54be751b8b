from contextlib import closing

import pytest

from tests.deploy.workers import Fleet, submit_naps
from tests.support.telemetry import Output

pytestmark = pytest.mark.xdist_group("deploy")


def test_the_deployed_api_serves_prometheus_text(deployment):
    response = deployment.request("GET", "/metrics")

    assert b'duebell_queue_paused{queue="default"} 0.0' in response.body


def test_a_worker_writes_json_logs_and_its_last_metrics_as_it_stops(deployment, tmp_path):
    with closing(Fleet(deployment, tmp_path)) as fleet:
        worker = fleet.start("--queue", "logged", "--json")
        submit_naps(deployment, ["logged"], queue="logged")
        fleet.wait_until(lambda: '"job_id":"logged"' in fleet.log and "succeeded" in fleet.log)
        worker.terminate()
        worker.wait(60)

    series = Output(lambda: fleet.log).series
    assert [values for (_, name, _), values in series.items() if name == "JobsSucceeded"] == [[1]]
