"""Answers API Gateway."""

from typing import Any

from duebell.api.handler import Api
from duebell.runtime.aws import start_function

_, ctx = start_function()
api = Api(ctx, require_keys=True)


def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    return api.handle(event)
