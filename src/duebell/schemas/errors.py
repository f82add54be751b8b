"""Turn pydantic's findings into one error that names each field and its cause."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_core import PydanticCustomError

from duebell.base.errors import DuebellError, Invalid, TooLarge
from duebell.base.text import printable

_PROBLEMS_SHOWN = 5


def reject(field: str, cause: str) -> PydanticCustomError:
    """An error for a rule across fields, which pydantic would report against the whole model."""
    return PydanticCustomError("refused", "{cause}", {"field": field, "cause": cause})


def to_error(problems: Iterable[Mapping[str, Any]]) -> DuebellError:
    """One error that names each field and its cause."""
    shown = list(problems)[:_PROBLEMS_SHOWN]
    kind = TooLarge if any(problem["type"] == "too_large" for problem in shown) else Invalid
    return kind("; ".join(map(describe, shown)))


def describe(problem: Mapping[str, Any]) -> str:
    path = list(problem["loc"])
    if problem["type"] == "refused":
        path.append(problem["ctx"]["field"])
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:100]}" for part in path)
    cause = _CAUSES.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
    return f"{printable(field.lstrip('.')) or 'body'}: {cause.replace('Input should', 'must')}"


_CAUSES = {
    "missing": "is required",
    "model_type": "must be a JSON object",
    "model_attributes_type": "must be a JSON object",
    "dict_type": "must be a JSON object",
}
