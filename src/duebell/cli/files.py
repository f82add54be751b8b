"""Read the files that commands are given."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from duebell.base import bounds
from duebell.base.errors import Invalid

_MIB = bounds.KIB * bounds.KIB
_NOT_UTF8 = "is not UTF-8; save the file as UTF-8"


def read_bytes(stream: IO[bytes], name: str) -> bytes:
    """Read a file that makes up one request. `name` is for the error."""
    data = stream.read(bounds.FILE_BYTES + 1)
    _check_size(name, len(data), bounds.FILE_BYTES)
    return data


def read_text(path: Path) -> str:
    with explaining_failure(str(path)), path.open("rb") as stream:
        data = read_bytes(stream, str(path))
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Invalid(f"{path}:{line}: {_NOT_UTF8}") from None


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line and its number, holding one at a time."""
    with (
        explaining_failure(str(path)),
        path.open(encoding="utf-8-sig", errors="surrogateescape") as stream,
    ):
        _check_size(str(path), path.stat().st_size, bounds.IMPORT_BYTES)
        # A pipe has no size, so count as well.
        total = 0
        for number, line in enumerate(iter(lambda: stream.readline(bounds.FILE_BYTES + 1), ""), 1):
            try:
                size = len(line.encode())
            except UnicodeEncodeError:
                raise Invalid(f"{path}:{number}: {_NOT_UTF8}") from None
            _check_size(f"{path}:{number}", size, bounds.FILE_BYTES, "write one job on each line")
            _check_size(str(path), total := total + size, bounds.IMPORT_BYTES)
            yield number, line


@contextmanager
def explaining_failure(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Invalid(f"{name}: {error.strerror}") from None


@contextmanager
def needing_memory(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        # The traceback's frames hold what filled the memory, and showing an error needs some.
        traceback.clear_frames(error.__traceback__)
        raise Invalid(f"{path}: does not fit in memory; split it into smaller files") from None


def _check_size(name: str, size: int, most: int, way_out: str = "split it up") -> None:
    if size > most:
        raise Invalid(f"{name}: is over the {most // _MIB} MiB allowed; {way_out}")
