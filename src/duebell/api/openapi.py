"""The OpenAPI document, which Powertools writes from the routes' signatures."""

import inspect
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import Annotated, Any

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver
from aws_lambda_powertools.event_handler.openapi.models import HTTPBearer
from aws_lambda_powertools.event_handler.openapi.params import Query

from duebell.api.routing import PROBLEM_JSON, Route
from duebell.base.version import VERSION
from duebell.schemas.base import Problem

_ERROR_STATUSES = (401, 403, 404, 409, 413, 422, 503)


def document(routes: Iterable[Route]) -> str:
    resolver = APIGatewayHttpResolver(enable_validation=True)
    for route in routes:
        if route.responses:
            summary, _, description = (inspect.getdoc(route.handler) or "").partition("\n\n")
            resolver.route(
                route.path,
                route.method,
                summary=summary,
                description=description or None,
                operation_id=route.handler.__name__,
                responses=_responses(route),
            )(_stand_in(route))
    return resolver.get_openapi_json_schema(
        title="Duebell",
        version=VERSION,
        security_schemes={"key": HTTPBearer()},
        security=[{"key": []}],
    )


def _stand_in(route: Route) -> Callable[[], None]:
    """A function with the route's parameters, annotated as Powertools expects."""

    def endpoint() -> None: ...

    parameters = [
        each.replace(annotation=Annotated[each.annotation, Query()]) if name == "query" else each
        for name, each in route.parameters.items()
    ]
    endpoint.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    endpoint.__annotations__ = {}
    return endpoint


def _responses(route: Route) -> dict[int, Any]:
    kinds = {status: ("application/json", model) for status, model in route.responses.items()}
    kinds |= dict.fromkeys(_ERROR_STATUSES, (PROBLEM_JSON, Problem))
    return {
        status: {"description": HTTPStatus(status).phrase, "content": {kind: {"model": model}}}
        for status, (kind, model) in kinds.items()
    }
