import json
import re
from contextlib import closing

import boto3
import pytest
from botocore.exceptions import ClientError

from tests.deploy.deployment import STACK
from tests.deploy.ministack import REGION

pytestmark = pytest.mark.xdist_group("deploy")


@pytest.fixture
def as_application(deployment, ministack):
    """Makes clients that act as the role which was granted a key."""
    credentials = ministack.client("sts").assume_role(
        RoleArn=deployment.outputs["ApplicationRoleArn"], RoleSessionName="test"
    )["Credentials"]
    session = boto3.Session(
        credentials["AccessKeyId"],
        credentials["SecretAccessKey"],
        credentials["SessionToken"],
        region_name=REGION,
    )
    return lambda service: closing(
        session.client(service, endpoint_url=ministack.url, verify=str(ministack.certificate))
    )


@pytest.mark.parametrize("key", ["", "x" * 48], ids=["no key", "unknown key"])
def test_a_request_without_a_good_key_is_rejected(deployment, key):
    job = {"id": "intruder", "task": "hello"}

    assert deployment.request("POST", "/v1/jobs", job, key=key).status == 401
    assert deployment.request("GET", "/v1/jobs", key=key).status == 401
    assert deployment.request("GET", "/v1/jobs/intruder").status == 404


def test_the_cli_finds_the_stack_and_makes_a_working_key(deployment):
    created = deployment.duebell("keys", "create", "--stack", STACK)

    assert created["url"] == deployment.outputs["SchedulerApiUrl"]
    assert deployment.request("GET", "/v1/jobs", key=created["key"]).status == 200


def test_an_application_reads_a_working_key_from_its_secret(deployment, as_application):
    with as_application("secretsmanager") as secrets:
        stored = secrets.get_secret_value(SecretId=deployment.outputs["ApplicationSecretArn"])
    secret = json.loads(stored["SecretString"])

    assert secret["url"] == deployment.outputs["SchedulerApiUrl"]
    assert re.fullmatch(r"[A-Za-z0-9]{48}", secret["key"])
    job = {"task": "hello", "delay": "30 days"}
    assert deployment.request("POST", "/v1/jobs", job, key=secret["key"]).status == 201


def test_iam_is_enforced(deployment, as_application):
    """Otherwise the other tests would say nothing about the functions' roles."""
    table = deployment.outputs["SchedulerTableName"]

    with as_application("dynamodb") as dynamodb, pytest.raises(ClientError, match="AccessDenied"):
        dynamodb.get_item(TableName=table, Key={"pk": {"S": "job#any"}})
