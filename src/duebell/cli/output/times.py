"""Times as operators type them and read them."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from duebell.base.errors import Invalid
from duebell.base.text import quoted
from duebell.base.time import (
    SECOND,
    format_duration,
    in_zone,
    parse_duration,
    parse_time,
    to_datetime,
)
from duebell.cli.output.tables import cell

Timezone = Annotated[
    str | None, typer.Option(metavar="ZONE", help="An IANA name, for times with no offset.")
]

_RELATIVE = re.compile(r"(?P<sign>in |[-+])?(?P<span>[0-9.]+ *(?!t[0-9])[a-z].*?)(?P<ago> ago)?")


def read_time(
    option: str, text: str | None, timezone: str | None, *, ahead: bool = False
) -> datetime | None:
    """A bare "2h" is two hours ago, or two hours from now if `ahead`."""
    try:
        return None if text is None else _read(text.strip(), timezone, ahead)
    except ValueError as error:
        cause = str(error).replace("set timezone", "pass --timezone")
        hint = ', or a span such as "2h"' if "ISO 8601 time" in cause else ""
        raise Invalid(f"{option}: {cause}{hint}") from None


def _read(text: str, timezone: str | None, ahead: bool) -> datetime:
    now = datetime.now(UTC)
    if text.lower() == "now":
        return now
    # As epoch seconds, "--since 30" would quietly mean every job.
    if re.fullmatch(r"[-+]?[0-9]{1,7}(\.[0-9]+)?", text):
        raise ValueError(f"{quoted(text)} has no unit; write {text}s, {text}m, {text}h or {text}d")
    if match := _RELATIVE.fullmatch(text.lower()):
        span = timedelta(microseconds=parse_duration(match["span"]))
        back = match["ago"] or match["sign"] == "-" or not (match["sign"] or ahead)
        return now - span if back else now + span
    return to_datetime(in_zone(parse_time(text), timezone))


def span(seconds: float | None) -> str | None:
    return None if seconds is None else format_duration(round(round(seconds, 3) * SECOND))


def relative(moment: datetime | None, now: datetime | None = None) -> str | None:
    """Such as "in 2h5m" or "3s ago"."""
    if moment is None:
        return None
    seconds = round((moment - (now or datetime.now(UTC))).total_seconds())
    size = abs(seconds)
    unit = 3600 if size >= 86_400 else 60 if size >= 600 else 1
    text = span(round(size / unit) * unit)
    return f"in {text}" if seconds > 0 else f"{text} ago" if seconds else "now"


def when(moment: datetime | None) -> str | None:
    return None if moment is None else f"{cell(moment)} ({relative(moment)})"
