import pytest
from hypothesis import given
from hypothesis import strategies as st

from duebell.base.text import clip, quoted


@pytest.mark.parametrize(
    ("text", "size", "clipped"),
    [
        ("123456789", 9, "123456789"),
        ("1234567890", 9, "123…890"),
        ("abc" + "-" * 1000 + "xyz", 9, "abc…xyz"),
        ("🔔" * 10, 13, "🔔…🔔"),
        ("a\nb\r\x1b[2J\0\ud800", 99, "a\nb\\r\\x1b[2J\\x00\\ud800"),
        ("12345", 4, "…"),
    ],
    ids=["fits", "one over", "far over", "whole characters", "controls", "no room"],
)
def test_clip_keeps_both_ends(text, size, clipped):
    assert clip(text, size) == clipped


@given(st.text(), st.integers(3, 40))
def test_clipped_text_fits_and_is_printable(text, size):
    clipped = clip(text, size)
    assert len(clipped.encode()) <= size
    assert clipped.replace("\n", "").isprintable()


def test_quoted_text_is_one_short_line():
    assert quoted("é\n") == '"é\\n"'
    assert quoted("x" * 101) == f'"{"x" * 100}…"'
