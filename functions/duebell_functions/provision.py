"""Serves the construct's custom resources during `cdk deploy`."""

import json
from contextlib import suppress
from typing import Any

import boto3

from duebell.engine import keys
from duebell.model.errors import NotFound
from duebell.model.key import Role
from duebell.runtime.aws import start_function
from duebell.runtime.custom_resource import answering

_, ctx = start_function()


def handler(event: dict[str, Any], context: object) -> None:
    with answering(event) as resource:
        if event["RequestType"] == "Delete":
            # A failed create is deleted too, and it has no key.
            with suppress(NotFound):
                keys.revoke(ctx, resource.physical_id)
            return
        properties = event["ResourceProperties"]
        stored = boto3.client("secretsmanager").get_secret_value(SecretId=properties["SecretArn"])
        secret = json.loads(stored["SecretString"])["key"]
        key = keys.register(ctx, secret, properties["Name"], Role(properties["Role"]))
        # A new id makes CloudFormation delete the old one, which revokes the old key.
        resource.physical_id = key.id
