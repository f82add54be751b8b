"""Stack outputs under names that people and the CLI can predict."""

import re

from aws_cdk import CfnOutput, Stack
from constructs import Construct


def pascal_case(text: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in re.findall(r"[A-Za-z0-9]+", text))


def output_prefix(scheduler: Construct) -> str:
    """The path below the stack, which tells two schedulers in one stack apart."""
    return pascal_case(scheduler.node.path.removeprefix(Stack.of(scheduler).node.path))


def add_output(scheduler: Construct, name: str, value: str, description: str) -> None:
    output = CfnOutput(scheduler, name, value=value, description=description)
    output.override_logical_id(output_prefix(scheduler) + name)
