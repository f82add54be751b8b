from decimal import Decimal

import pytest
from msgspec import Raw
from pydantic import BaseModel

from duebell.base import bounds, jsontext
from duebell.base.request_body import load_body

FORTY_DIGITS = "12345678901234567890.12345678901234567891"


@pytest.mark.parametrize(
    "text",
    ["9007199254740993", "0.1", "1.10", "1e400", "-0", "1E+2", FORTY_DIGITS, '"\\u0000 🔔"'],
)
def test_only_white_space_is_lost_between_a_body_and_an_response(text):
    body = load_body(f'{{"jobs": [{{"payload": {{ "" :\n[ {text} ] }}}}]}}')
    payload = jsontext.compact(body["jobs"][0]["payload"])
    assert jsontext.dump([payload]).decode() == f'[{{"":[{text}]}}]'


@pytest.mark.parametrize(
    ("text", "value", "dumped"),
    [
        ("9007199254740993", 9007199254740993, "9007199254740993"),
        ("0.1", 0.1, "0.1"),
        ("1.10", 1.1, "1.10"),
        ("1e400", Decimal("1e400"), "1E+400"),
        ("1e-400", Decimal("1e-400"), "1E-400"),
        (FORTY_DIGITS, Decimal(FORTY_DIGITS), FORTY_DIGITS),
    ],
)
def test_a_number_is_a_float_only_if_that_keeps_its_value(text, value, dumped):
    loaded = jsontext.load(Raw(text))
    assert isinstance(loaded, type(value))
    assert loaded == value
    assert jsontext.dump(loaded).decode() == dumped


class Price(BaseModel):
    exact: Decimal
    rough: float


@pytest.mark.parametrize("text", ["1.10", "0.1", "100.00", "9007199254740993", FORTY_DIGITS])
def test_a_decimal_field_gets_every_digit(text):
    price = Price.model_validate(jsontext.load(f'{{"exact": {text}, "rough": {text}}}'))
    assert str(price.exact) == text
    assert price.rough == float(text)


@pytest.mark.parametrize(("opening", "closing"), [(b"[", b"]"), (b'{"a":', b"}")])
def test_nesting_is_allowed_up_to_the_limit(opening, closing):
    def nested(depth):
        return opening * depth + b'"[{"' + closing * depth

    assert bytes(jsontext.compact(nested(bounds.NESTING))) == nested(bounds.NESTING)
    for depth in bounds.NESTING + 1, 100_000:
        with pytest.raises(ValueError, match="nested more than 64 deep"):
            jsontext.compact(nested(depth))


def test_a_repeated_key_does_not_hide_nesting():
    with pytest.raises(ValueError, match="nested more than 64 deep"):
        jsontext.compact(b'{"a":' + b"[" * 64 + b"]" * 64 + b',"a":1}')


@pytest.mark.parametrize("text", [b"", b"NaN", b"[1,]", b"01", b"1 2", b'"\x00"'])
def test_what_is_not_json_is_rejected(text):
    with pytest.raises(ValueError, match=r"malformed|truncated"):
        jsontext.compact(text)


def test_canonical_text_ignores_order_and_escapes_but_no_digit():
    text = Raw(b'{"b":9007199254740993,"a":["\\u0041",1.10]}')
    assert jsontext.canonical(text) == b'{"a":["A",1.10],"b":9007199254740993}'
