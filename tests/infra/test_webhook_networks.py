import pytest
from aws_cdk.assertions import Template

from duebell_cdk import Scheduler

pytestmark = pytest.mark.xdist_group("infra")


def test_only_the_relay_is_told_the_networks(stack):
    Scheduler(stack, "Jobs", webhook_networks=["10.0.0.0/16", "fd00::/8"])
    environment = {"Variables": {"DUEBELL_WEBHOOK_NETWORKS": "10.0.0.0/16,fd00::/8"}}
    [name] = Template.from_stack(stack).find_resources(
        "AWS::Lambda::Function", {"Properties": {"Environment": environment}}
    )
    assert "Relay" in name


@pytest.mark.parametrize("networks", ["10.0.0.0/16", ["inside"], ["10.0.0.1/8"]])
def test_bad_networks_are_rejected(stack, networks):
    with pytest.raises((TypeError, ValueError), match="webhook_networks: "):
        Scheduler(stack, "Jobs", webhook_networks=networks)
