"""A position in an index, as text that survives a URL."""

import base64

import msgspec

from duebell.backends.store import END_OF_TIME, Entry
from duebell.base.errors import Invalid

_LONGEST_KEY = 1000


def write_cursor(entry: Entry) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(entry)).decode().rstrip("=")


def read_cursor(cursor: str | None) -> Entry | None:
    if not cursor:
        return None
    try:
        entry = msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=Entry)
    except ValueError:
        entry = None
    if not entry or not 0 <= entry.at <= END_OF_TIME or len(entry.key.encode()) > _LONGEST_KEY:
        raise Invalid("cursor: is not one that this API gave out; pass it back unchanged")
    return entry


def id_of(entry: Entry) -> str:
    return entry.key.partition("#")[2]
