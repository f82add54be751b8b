"""The API's entry point: authorize a request, route it, and turn errors into responses."""

import base64
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, cast
from urllib.parse import quote

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver
from aws_lambda_powertools.event_handler.openapi.exceptions import RequestValidationError
from aws_lambda_powertools.utilities.typing import LambdaContext

from duebell.api import auth
from duebell.api.routes import (
    bulk,
    console,
    jobs,
    keys,
    metrics,
    queues,
    schedules,
    status,
    webhooks,
)
from duebell.api.routing import Call, Reply, Route, problem
from duebell.base import bounds, jsontext
from duebell.base.errors import DuebellError, Invalid, MethodNotAllowed, NotFound, TooLarge
from duebell.base.log import log
from duebell.base.text import quoted
from duebell.base.version import VERSION
from duebell.engine.context import Context
from duebell.model.security.api_key import Role
from duebell.schemas.errors import to_error

Event = Mapping[str, Any]

# The routes whose parameter may hold a slash: a group's name, and a console file's path.
_SLASHED_PARAMETER = re.compile(r"(?<=^/v1/groups/).+(?=/cancel\Z)|(?<=^/console/).+", re.DOTALL)
_SURROGATE = re.compile(r"\\ud[89a-f]", re.IGNORECASE)
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class Api:
    """Powertools' resolver keeps the request on itself, so call `handle` from one thread only."""

    def __init__(self, ctx: Context, *, require_keys: bool) -> None:
        self._ctx = ctx
        self._require_keys = require_keys
        self._resolver = APIGatewayHttpResolver(
            enable_validation=True, json_body_deserializer=_load_body
        )
        resources = jobs, schedules, status, queues, bulk, keys, metrics, webhooks, console
        self.routes = [route for resource in resources for route in resource.routes]
        self.routes.append(Route("GET", "/openapi.json", Role.VIEWER, self._serve_openapi))
        # As the resolver does, try fixed paths before those with parameters.
        self.routes.sort(key=lambda route: "<" in route.path)
        for route in self.routes:
            route.register(self._resolver)
        self._resolver.exception_handler(DuebellError)(problem)
        self._resolver.exception_handler(RequestValidationError)(_explain_validation)

    def handle(self, event: Event) -> dict[str, Any]:
        try:
            response = self._resolve(event)
        except DuebellError as error:
            response = _to_gateway_response(problem(error))
        except Exception:
            log.exception("A request failed")
            response = _to_gateway_response(
                problem(DuebellError("the server failed; its log has the cause"))
            )
        response["headers"] = _HEADERS | response["headers"]
        return response

    def _resolve(self, event: Event) -> dict[str, Any]:
        # The resolver validates before its middleware runs, so access is checked out here.
        headers = {name.lower(): value for name, value in (event.get("headers") or {}).items()}
        method, path = (
            event["requestContext"]["http"]["method"].upper(),
            _routable(event["rawPath"]),
        )
        route = next((r for r in self.routes if r.method == method and r.matches(path)), None)
        key = auth.authorize(self._ctx, route, headers, require_keys=self._require_keys)
        if route is None:
            return _to_gateway_response(self._explain_no_route(path))
        request = {
            **event,
            "rawPath": path,
            # The resolver strips a stage's name from the path, and must match what was authorized.
            "requestContext": {**event["requestContext"], "stage": "$default"},
            "headers": headers | {"content-type": "application/json"},
            "body": _read_body(event),
            "isBase64Encoded": False,
        }
        self._resolver.context["call"] = Call(self._ctx, key, headers)
        return self._resolver.resolve(request, cast(LambdaContext, None))

    def _explain_no_route(self, path: str) -> Reply:
        allowed = ", ".join(sorted({r.method for r in self.routes if r.matches(path)}))
        if not allowed:
            return problem(NotFound(f"path: there is no route {quoted(path)}"))
        response = problem(MethodNotAllowed(f"method: this path takes {allowed}"))
        response.headers["Allow"] = allowed
        return response

    def _serve_openapi(self, call: Call) -> Reply:
        return Reply(200, "application/json", self.openapi)

    @cached_property
    def openapi(self) -> str:
        # These models would be a tenth of a cold start.
        from aws_lambda_powertools.event_handler.openapi.models import HTTPBearer

        return self._resolver.get_openapi_json_schema(
            title="Duebell",
            version=VERSION,
            security_schemes={"key": HTTPBearer()},
            security=[{"key": []}],
        )


def _routable(path: str) -> str:
    """Paths arrive decoded. Encoding them again lets any id match its route."""
    if _SLASHED_PARAMETER.search(path):
        return _SLASHED_PARAMETER.sub(lambda name: quote(name[0], safe="", errors="replace"), path)
    return quote(path.rstrip("/") or "/", errors="replace")


def _read_body(event: Event) -> str:
    body = event.get("body") or ""
    try:
        data = base64.b64decode(body) if event.get("isBase64Encoded") else body.encode()
        if len(data) > bounds.BODY_BYTES:
            raise TooLarge(f"body: is over the {bounds.BODY_BYTES} bytes allowed")
        return data.decode("utf-8-sig").strip()
    except UnicodeError:
        raise Invalid("body: is not UTF-8 text") from None


def _load_body(text: str) -> Any:
    try:
        body = jsontext.load_body(text)
    except RecursionError:
        raise Invalid(f"body: is nested more than {bounds.NESTING} deep") from None
    except (ValueError, ArithmeticError) as error:
        # msgspec reports half of a surrogate pair as if the text had been cut short.
        hint = ", or it escapes half of a surrogate pair" if _SURROGATE.search(text) else ""
        raise Invalid(f"body: is not valid JSON ({error}){hint}") from None
    if not isinstance(body, dict):
        raise Invalid("body: must be a JSON object")
    return body


def _explain_validation(error: RequestValidationError) -> Reply:
    problems = []
    for found in error.errors():
        where, *path = found["loc"]
        # A query's model adds its own name to the path.
        problems.append({**found, "loc": path[1:] if where == "query" else path})
    return problem(to_error(problems))


def _to_gateway_response(response: Reply) -> dict[str, Any]:
    return {
        "statusCode": response.status_code,
        "headers": response.headers,
        "body": response.body,
        "isBase64Encoded": False,
    }
