"""Payloads travel as JSON text, so that no digit of any number changes on the way."""

import json
import sys
from decimal import Decimal
from typing import Any, Self

import msgspec
from msgspec import Raw

from duebell.base import bounds

NULL = Raw(b"null")


class _SpelledFloat(float):
    """A float that remembers "1.10", which is what pydantic reads for a Decimal field."""

    _text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number._text = str(text)
        return number

    def __str__(self) -> str:
        return self._text


def _read_fraction(text: str) -> float | Decimal:
    number = float(text)
    if repr(number) == text:
        return number
    try:
        exact = Decimal(text)
    except ArithmeticError:
        # An exponent that even a Decimal cannot hold. The text at least is kept.
        return _SpelledFloat(text)
    return _SpelledFloat(text) if Decimal(repr(number)) == exact else exact


def _read_integer(text: str) -> int | Decimal:
    # Python refuses to read longer ones, as that takes quadratic time.
    return int(text) if len(text) <= sys.int_info.default_max_str_digits else Decimal(text)


_decoder = json.JSONDecoder(parse_float=_read_fraction, parse_int=_read_integer)


def load(text: Raw | bytes | str) -> Any:
    """Fractions are floats, unless a float would change the value: those are Decimals."""
    return _decoder.decode(text if isinstance(text, str) else bytes(text).decode())


def _simplify(value: object) -> object:
    if isinstance(value, _SpelledFloat):
        return Raw(str(value))
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, by_alias=True)


_encoder = msgspec.json.Encoder(enc_hook=_simplify, decimal_format="number")


def dump(value: object) -> bytes:
    return _encoder.encode(value)


def compact(text: Raw | bytes) -> Raw:
    """Check the text and drop its white space. Raises ValueError."""
    try:
        data = msgspec.json.format(text, indent=-1)
        too_deep = data.count(b"[") + data.count(b"{") > bounds.NESTING and _too_deep(data)
    except RecursionError:
        too_deep = True
    if too_deep:
        raise ValueError(f"is nested more than {bounds.NESTING} deep")
    return Raw(data)


def _too_deep(data: bytes) -> bool:
    # Objects become lists of their values, as a dict would drop those of a repeated key.
    level = [_load_unconverted(data, object_pairs_hook=lambda pairs: [v for _, v in pairs])]
    for _ in range(bounds.NESTING):
        level = [child for node in level if isinstance(node, list) for child in node]
    return any(isinstance(node, list) for node in level)


def canonical(text: Raw) -> bytes:
    """The same for two texts that differ only in the order of keys or in escapes."""
    return msgspec.json.encode(_load_unconverted(bytes(text)), order="sorted")


def _load_unconverted(data: bytes, **options: Any) -> Any:
    return json.loads(data, parse_float=Raw, parse_int=Raw, **options)


_JOB_FIELDS = {"job", "jobs", "schedules", "needs", "then", "on_failure"}
_object = msgspec.json.Decoder(dict[str, Raw])
_array = msgspec.json.Decoder(list[Raw])
_value = msgspec.json.Decoder(float_hook=Decimal)


def load_body(text: Raw | bytes | str) -> Any:
    """Decode a request body, leaving the payload of every job in it as text."""
    data = text.encode() if isinstance(text, str) else bytes(text)
    match data.lstrip()[:1]:
        case b"{":
            return {name: _load_field(name, raw) for name, raw in _object.decode(data).items()}
        case b"[":
            return [load_body(item) for item in _array.decode(data)]
        case _:
            return _value.decode(data)


def _load_field(name: str, text: Raw) -> Any:
    if name == "payload":
        return text
    return load_body(text) if name in _JOB_FIELDS else _value.decode(text)
