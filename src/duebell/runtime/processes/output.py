"""Show handlers' prints and log lines as they happen, each tagged with its job."""

import io
import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TextIO

from duebell.model.job import Job

_tag: ContextVar[str] = ContextVar("duebell_tag", default="")


class _Line(threading.local):
    held = ""
    """Its start is kept until its end comes, so that two threads' lines do not mix."""
    begun = False
    """A flush has written its start, and so its tag."""


class _TaggedStream(io.TextIOWrapper):
    def __init__(self, stream: TextIO) -> None:
        raw = io.FileIO(stream.fileno(), "w", closefd=False)
        super().__init__(raw, stream.encoding, "backslashreplace", write_through=True)
        self._line = _Line()

    def write(self, text: str) -> int:
        if not _tag.get():
            return super().write(text)
        *lines, self._line.held = (self._line.held + text).split("\n")
        if lines:
            super().write("".join(self._tagged(f"{line}\n") for line in lines))
        return len(text)

    def flush(self) -> None:
        if held := self._line.held:
            self._line.held = ""
            super().write(self._tagged(held))

    def end_line(self) -> None:
        if self._line.held or self._line.begun:
            self.write("\n")

    def _tagged(self, text: str) -> str:
        # A line of JSON is meant for a log collector, which a tag would confuse.
        tag = "" if self._line.begun or text.startswith('{"') else _tag.get()
        self._line.begun = not text.endswith("\n")
        return tag + text


class Output:
    def __init__(self) -> None:
        """Before the app is imported, so that the log handlers which it makes are tagged too."""
        self._streams = sys.stdout, sys.stderr = (
            _TaggedStream(sys.stdout),
            _TaggedStream(sys.stderr),
        )

    def show_logs(self, quiet: bool) -> None:
        """After the app is imported. If it has set up logging itself, this changes nothing."""
        logging.basicConfig(
            level=logging.WARNING if quiet else logging.INFO,
            format="%(levelname)s %(name)s: %(message)s",
        )

    @contextmanager
    def tagged(self, job: Job) -> Iterator[None]:
        """Each attempt has a fresh context, so the tag needs no resetting."""
        _tag.set(f"[{job.spec.task} {job.id}] ")
        try:
            yield
        finally:
            for stream in self._streams:
                # The work is done, even if the output has nowhere to go.
                with suppress(OSError, ValueError):
                    stream.end_line()
