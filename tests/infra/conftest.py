"""Modules here share `xdist_group("infra")`, so that only one worker pays for a first synthesis."""

import pytest
from aws_cdk import Stack

from infra.app import DuebellStack
from tests.infra.templates import Synthesized, new_app


@pytest.fixture
def stack(tmp_path):
    return Stack(new_app(tmp_path / "cdk.out"), "Test")


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    """What `cdk deploy` makes from this repository."""
    return Synthesized(DuebellStack(new_app(tmp_path_factory.mktemp("cdk.out"))))
