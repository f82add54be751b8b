"""The field types of requests, and the wording of what is wrong with them."""

import difflib
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Annotated, Any, Self

from msgspec import Raw
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    StrictStr,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import PydanticCustomError

from duebell.base import bounds, jsontext
from duebell.base.errors import DuebellError, Invalid, TooLarge
from duebell.base.text import printable, quoted
from duebell.base.time import Duration, Instant, in_zone, load_zone, parse_duration, parse_time

_ID = re.compile(rf"[A-Za-z0-9._:@+=-]{{1,{bounds.NAME_LENGTH}}}")
_PROBLEMS_SHOWN = 5


def check_id(value: str) -> str:
    # Clients resolve "." and ".." before they send a URL.
    if not _ID.fullmatch(value) or value in (".", ".."):
        raise ValueError(
            f"{quoted(value)} must be 1 to {bounds.NAME_LENGTH} of A-Z a-z 0-9 . _ : @ + = -"
        )
    return value


def require_id(value: str) -> None:
    """For an id that comes in a path."""
    try:
        check_id(value)
    except ValueError as error:
        raise Invalid(f"id: {error}") from None


def _check_name(value: str) -> str:
    if not value.isprintable() or value.isspace():
        raise ValueError(f"{quoted(value)} must be printable text on one line")
    return value


def _check_group(value: str) -> str:
    # API Gateway cuts a path at "?" even when it is encoded.
    if "?" in value or value in (".", ".."):
        raise ValueError(f'{quoted(value)} cannot be part of a URL; leave out any "?"')
    return value


def _check_zone(value: str) -> str:
    load_zone(value)
    return value


def _check_positive(value: Duration) -> Duration:
    if value == 0:
        raise ValueError("must be more than zero")
    return value


def _read_payload(value: object) -> Raw:
    text = jsontext.compact(value if isinstance(value, Raw) else jsontext.dump(value))
    if len(text) > bounds.PAYLOAD_BYTES:
        raise PydanticCustomError(
            "too_large",
            "is {size} bytes, over the {most} allowed; store the data elsewhere and send its key",
            {"size": len(text), "most": bounds.PAYLOAD_BYTES},
        )
    return text


def _number_or_text(description: str) -> WithJsonSchema:
    types = [{"type": "string"}, {"type": "number", "minimum": 0}]
    return WithJsonSchema({"anyOf": types, "description": description})


Id = Annotated[
    StrictStr,
    AfterValidator(check_id),
    WithJsonSchema({"type": "string", "pattern": f"^{_ID.pattern}$"}),
]
Name = Annotated[
    StrictStr, Field(min_length=1, max_length=bounds.NAME_LENGTH), AfterValidator(_check_name)
]
GroupName = Annotated[Name, AfterValidator(_check_group)]
Zone = Annotated[StrictStr, AfterValidator(_check_zone)]
Span = Annotated[
    Duration,
    PlainValidator(parse_duration),
    _number_or_text('Seconds, or text such as "90s", "1h30m", "3 days" or "PT5M"'),
]
PositiveSpan = Annotated[Span, AfterValidator(_check_positive)]
Moment = Annotated[
    datetime, PlainValidator(parse_time), _number_or_text("ISO 8601, or epoch seconds")
]
Payload = Annotated[
    Raw, PlainValidator(_read_payload), WithJsonSchema({"description": "Any JSON, up to 256 KiB"})
]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _suggest_fields(cls, data: object) -> object:
        if isinstance(data, dict) and (unknown := data.keys() - cls.__pydantic_fields__.keys()):
            name = str(min(unknown, key=str))
            close = difflib.get_close_matches(name[:100], cls.__pydantic_fields__, n=1)
            hint = f"did you mean {close[0]}?" if close else f"use {cls._field_names()}"
            raise reject(printable(name[:100]), f"unknown field; {hint}")
        return data

    def __repr__(self) -> str:
        # Powertools formats each request for a debug line: that is slow, and would show payloads.
        return f"<{type(self).__name__}>"

    @classmethod
    def _field_names(cls) -> str:
        return ", ".join(cls.__pydantic_fields__) or "no fields here"

    @classmethod
    def parse(cls, data: object) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise to_error(error.errors()) from None


def reject(field: str, cause: str) -> PydanticCustomError:
    """For a rule across fields, which pydantic would report against the whole model."""
    return PydanticCustomError("refused", "{cause}", {"field": field, "cause": cause})


def resolve(field: str, moment: datetime, timezone: str | None) -> Instant:
    try:
        return in_zone(moment, timezone)
    except ValueError as error:
        raise reject(field, str(error)) from None


def require_zone(field: str, moment: datetime, timezone: str | None) -> Instant:
    """For a time whose zone is known only after validation."""
    try:
        return in_zone(moment, timezone)
    except ValueError as error:
        raise Invalid(f"{field}: {error}") from None


def to_error(problems: Iterable[Mapping[str, Any]]) -> DuebellError:
    """One error that names each field and its cause."""
    shown = list(problems)[:_PROBLEMS_SHOWN]
    kind = TooLarge if any(problem["type"] == "too_large" for problem in shown) else Invalid
    return kind("; ".join(map(describe, shown)))


def describe(problem: Mapping[str, Any]) -> str:
    path = list(problem["loc"])
    if problem["type"] == "refused":
        path.append(problem["ctx"]["field"])
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    cause = _CAUSES.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
    return f"{printable(field.lstrip('.')) or 'body'}: {cause.replace('Input should', 'must')}"


_CAUSES = {
    "missing": "is required",
    "model_type": "must be a JSON object",
    "model_attributes_type": "must be a JSON object",
    "dict_type": "must be a JSON object",
}
