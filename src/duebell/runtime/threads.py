"""Threads for attempts. They are reused, and unlike an executor's they can be abandoned."""

import ctypes
import threading
from collections.abc import Callable
from contextvars import Context
from queue import SimpleQueue

from duebell.model.report import Report

_Call = tuple[Callable[[], Report], Callable[[Report], None]]


class AttemptTimedOut(BaseException):
    """Raised inside a handler whose time is up. Not an Exception, so that it is seldom caught."""


class AttemptThread:
    def __init__(self) -> None:
        self._calls: SimpleQueue[_Call | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._busy = False
        self._abandoned = False
        self._thread = threading.Thread(target=self._serve, name="duebell-attempt", daemon=True)
        self._thread.start()

    def start(self, call: Callable[[], Report], done: Callable[[Report], None]) -> None:
        self._busy = True
        self._calls.put((call, done))

    def abandon(self) -> bool:
        """Interrupt the call and drop its report. False if it has ended already."""
        with self._lock:
            if not self._busy:
                return False
            self._abandoned = True
            # Takes effect at the next line of Python, so a blocked call has to return first.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(AttemptTimedOut)
            )
            return True

    def retire(self) -> None:
        self._calls.put(None)

    def has_stopped(self, patience: float) -> bool:
        self._thread.join(patience)
        return not self._thread.is_alive()

    def _serve(self) -> None:
        try:
            while item := self._calls.get():
                call, done = item
                try:
                    # A fresh context, so that no variable leaks from the attempt before.
                    report = Context().run(call)
                except BaseException as error:
                    report = Report.of_exception(error)
                with self._lock:
                    if self._abandoned:
                        return
                    self._busy = False
                done(report)
        except AttemptTimedOut:
            return
