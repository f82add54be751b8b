"""How a route is declared, and put on Powertools' resolver."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar, get_args
from urllib.parse import unquote

from aws_lambda_powertools import event_handler
from aws_lambda_powertools.event_handler import APIGatewayHttpResolver
from pydantic import BaseModel

from duebell.base.errors import DuebellError
from duebell.engine.context import Context
from duebell.engine.security import audit
from duebell.engine.security.audit import Actor
from duebell.model.security.api_key import Role, StoredKey
from duebell.schemas.base import Problem, Response, dump_response, problem_of

R = TypeVar("R", bound=Response, covariant=True)

Reply = event_handler.Response[str]
"""A whole HTTP response. Only routes that do not respond in JSON make one themselves."""
Result: TypeAlias = "Response | Upserted[Response] | Reply"
Handler = TypeVar("Handler", bound=Callable[..., Result])

PROBLEM_JSON = "application/problem+json"
_ERROR_STATUSES = (401, 403, 404, 409, 413, 422, 503)


@dataclass(frozen=True)
class Call:
    """What every route is given besides its own parameters."""

    ctx: Context
    key: StoredKey | None
    headers: Mapping[str, str]

    @property
    def actor(self) -> Actor:
        return Actor(self.key.name, self.key.id) if self.key else Actor("this machine")

    @property
    def role(self) -> Role:
        return self.key.role if self.key else Role.ADMIN

    def audit(self, action: str, *targets: str, detail: str | None = None) -> None:
        audit.record(self.ctx, self.actor, action, targets, detail)


class Upserted(NamedTuple, Generic[R]):
    """A response with status 201 if the request created its subject, and otherwise 200."""

    body: R
    created: bool


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    role: Role | None
    """The lowest role that may call the route. With None, no key is needed."""
    handler: Callable[..., Result]
    status: int = 200

    @cached_property
    def responses(self) -> dict[int, type[BaseModel]]:
        """The model for each status of success, from the handler's return type."""
        returned = inspect.get_annotations(self.handler, eval_str=True)["return"]
        if getattr(returned, "__origin__", None) is Upserted:
            return dict.fromkeys((201, 200), get_args(returned)[0])
        return {} if returned == Reply else {self.status: returned}

    def matches(self, path: str) -> bool:
        return self._pattern.fullmatch(path) is not None

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(re.sub(r"<\w+>", "[^/]+", re.escape(self.path)))

    def register(self, resolver: APIGatewayHttpResolver) -> None:
        def endpoint(**arguments: Any) -> Reply:
            query = resolver.current_event.query_string_parameters or {}
            for name, value in arguments.items():
                if name == "query":
                    # Powertools drops unknown parameters, and a mistyped filter must not match all.
                    arguments[name] = type(value).parse(query)
                elif isinstance(value, str):
                    arguments[name] = unquote(value)
            match self.handler(resolver.context["call"], **arguments):
                case Upserted(body, created):
                    return _reply(body, 201 if created else 200)
                case Response() as body:
                    return _reply(body, self.status)
                case reply:
                    return reply

        # With no return annotation, Powertools leaves the encoded body alone.
        _, *parameters = inspect.signature(self.handler).parameters.values()
        endpoint.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        endpoint.__annotations__ = {}
        summary, _, description = (inspect.getdoc(self.handler) or "").partition("\n\n")
        resolver.route(
            self.path,
            self.method,
            summary=summary,
            description=description or None,
            operation_id=self.handler.__name__,
            responses=self._responses(),
            include_in_schema=bool(self.responses),
        )(endpoint)

    def _responses(self) -> dict[int, Any]:
        kinds = {status: ("application/json", model) for status, model in self.responses.items()}
        kinds |= dict.fromkeys(_ERROR_STATUSES, (PROBLEM_JSON, Problem))
        return {
            status: {"description": HTTPStatus(status).phrase, "content": {kind: {"model": model}}}
            for status, (kind, model) in kinds.items()
        }


class Routes(list[Route]):
    def add(
        self, method: str, path: str, role: Role | None, status: int = 200
    ) -> Callable[[Handler], Handler]:
        def decorate(handler: Handler) -> Handler:
            self.append(Route(method, path, role, handler, status))
            return handler

        return decorate


def _reply(body: Response, status: int) -> Reply:
    return Reply(status, "application/json", dump_response(body).decode())


def problem(error: DuebellError) -> Reply:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(error.status)
    return Reply(error.status, PROBLEM_JSON, dump_response(problem_of(error)).decode(), headers)
