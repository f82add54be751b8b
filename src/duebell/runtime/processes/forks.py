"""How a handler process treats SIGTERM, and what it keeps from the processes that it forks."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any


def on_sigterm(retire: Callable[[], None]) -> None:
    """systemd signals every process of a service, and running attempts must still get their grace.

    Processes that a handler forks get the default action back, which `Pool.terminate` relies on.
    """

    def handle(*_: object) -> None:
        retire()

    def restore_default() -> None:
        if signal.getsignal(signal.SIGTERM) is handle:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        unblock()

    # Blocked across the fork, or a signal that came just after it would meet our handler.
    block = partial(signal.pthread_sigmask, signal.SIG_BLOCK, [signal.SIGTERM])
    unblock = partial(signal.pthread_sigmask, signal.SIG_UNBLOCK, [signal.SIGTERM])
    signal.signal(signal.SIGTERM, handle)
    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=restore_default)


def keep_from_children(fd: int) -> None:
    os.set_inheritable(fd, False)
    null = os.open(os.devnull, os.O_RDWR)
    os.register_at_fork(after_in_child=lambda: os.dup2(null, fd, inheritable=False))


def keep_forks_out_of_popen() -> None:
    """A fork would copy the pipes of a half-made Popen, whose job would then wait for the fork."""
    lock, start = threading.RLock(), subprocess.Popen.__init__

    @wraps(start)
    def start_in_turn(*args: Any, **options: Any) -> None:
        with lock:
            start(*args, **options)

    subprocess.Popen.__init__ = start_in_turn  # type: ignore[method-assign]
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )


@contextmanager
def forks_end_here() -> Iterator[None]:
    """A forked copy of a handler that returns or raises must exit, and not report the attempt."""
    pid, code = os.getpid(), 1
    try:
        yield
        code = 0
    except SystemExit as exit:
        code = exit.code if isinstance(exit.code, int) else int(exit.code is not None)
        raise
    finally:
        if os.getpid() != pid:
            os._exit(code)
