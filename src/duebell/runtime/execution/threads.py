"""Threads for attempts. They are reused, and unlike an executor's they can be abandoned."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import Context
from queue import SimpleQueue

from duebell.base import bounds
from duebell.base.text import clip
from duebell.model.attempt import Report, traceback_of
from duebell.model.notes import Notebook
from duebell.targets.handlers.stopping import STOPPER, AttemptStopped, Stopper

_LOOK_SECONDS = 0.001
# The waiting calls get more threads if fewer than this have ended between two looks.
_MOVING = 4


class HandlerCall:
    """One call of a handler, in whichever thread takes it."""

    def __init__(
        self, handler: Callable[[Notebook], Report | None], done: Callable[[Report | None], None]
    ) -> None:
        self.notebook = Notebook()
        self._handler = handler
        self._done = done
        self._lock = threading.Lock()
        self.thread: threading.Thread | None = None
        self._stopper: Stopper | None = None
        self._over = False

    def run(self) -> bool:
        """False if it was abandoned, and then the thread must end."""
        # A fresh context, so that no variable leaks from the attempt before.
        context, stopper = Context(), Stopper()
        context.run(STOPPER.set, stopper)
        with self._lock:
            if self._over:
                return False
            self.thread, self._stopper = stopper.thread, stopper
        try:
            report = context.run(self._handler, self.notebook)
        except BaseException as error:
            report = Report.of_exception(error)
        with self._lock:
            if self._over:
                # For an async handler, the thread's own stack showed only the event loop.
                self._note_stack(report)
                return False
            self._over = True
        self._done(report)
        return True

    def abandon(self) -> bool:
        """Interrupt the handler and drop its report. False if it has ended already."""
        with self._lock:
            if self._over:
                return False
            self._over = True
            if self._stopper:
                where = AttemptStopped().with_traceback(traceback_of(self._stopper.thread))
                self._note_stack(Report.of_exception(where))
                self._stopper.stop()
            return True

    def _note_stack(self, report: Report | None) -> None:
        if report and report.traceback:
            self.notebook.stack = clip(report.traceback, bounds.TRACEBACK_BYTES)

    def has_stopped(self, patience: float | None) -> bool:
        """For a call that was abandoned."""
        if self.thread is None:
            return True
        self.thread.join(patience)
        return not self.thread.is_alive()


class AttemptThreads:
    """One thread takes quick calls in a row. More are added only when the calls stop moving, as
    each thread that wakes has to fight the others for the interpreter."""

    def __init__(self, flush: Callable[[], None]) -> None:
        """`flush` is called soon after calls have ended, and once for several if it can be."""
        self._flush = flush
        self._waiting: deque[HandlerCall] = deque()
        self._ended = self._idle = 0
        self._turns: SimpleQueue[bool] = SimpleQueue()
        """Each lets an idle thread go on, or tells it to end."""
        self._lock = threading.Lock()
        self._busy = threading.Event()
        self._closed = False
        threading.Thread(target=self._watch, name="duebell-attempts", daemon=True).start()

    def start(self, calls: Sequence[HandlerCall]) -> None:
        self._waiting += calls
        if not self._add_threads(1) or len(calls) > 1:
            self._busy.set()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for _ in range(self._idle):
                self._turns.put(False)
        self._busy.set()

    def _add_threads(self, count: int) -> bool:
        """False if the process has run out of them."""
        with self._lock:
            woken = min(self._idle, count)
            self._idle -= woken
        for _ in range(woken):
            self._turns.put(True)
        try:
            for _ in range(count - woken):
                threading.Thread(target=self._serve, name="duebell-attempt", daemon=True).start()
        except RuntimeError:
            return False
        return True

    def _serve(self) -> None:
        with suppress(AttemptStopped):
            while self._run_waiting():
                with self._lock:
                    if self._closed:
                        return
                    self._idle += 1
                self._flush()
                if not self._turns.get():
                    return

    def _run_waiting(self) -> bool:
        """False if a call was abandoned."""
        unflushed = False
        while True:
            try:
                call = self._waiting.popleft()
            except IndexError:
                return True
            if unflushed and not self._busy.is_set():
                self._busy.set()
            if not call.run():
                self._busy.set()
                return False
            self._ended += 1
            unflushed = True

    def _watch(self) -> None:
        more, pause = 1, _LOOK_SECONDS
        while self._busy.wait() and not self._closed:
            ended = self._ended
            time.sleep(pause)
            self._busy.clear()
            waiting, is_moving = len(self._waiting), self._ended - ended >= _MOVING
            # Each flush costs the node a commit, so quick calls get one long pause to all end in.
            if not (waiting and is_moving and pause == _LOOK_SECONDS):
                self._flush()
            if waiting:
                self._busy.set()
            if waiting and not is_moving:
                # Few at first, as the thread may only have been kept from its processor.
                self._add_threads(max(min(more, waiting - self._turns.qsize()), 0))
                more, pause = min(more * 4, waiting), _LOOK_SECONDS
            else:
                # Each look takes the interpreter from calls that are moving.
                more, pause = 1, _LOOK_SECONDS * (8 if waiting else 1)
