"""Background threads that outlive their own errors."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from duebell.base.log import log

_PAUSE_AFTER_ERROR = 1


@contextmanager
def looping(name: str, step: Callable[[], None], wake: Callable[[], None]) -> Iterator[None]:
    """Call `step` over and over. `wake` must cut its waiting short."""
    stop = threading.Event()

    def loop() -> None:
        while not stop.is_set():
            try:
                step()
            except Exception:
                log.exception("The %s failed, and will go on", name)
                stop.wait(_PAUSE_AFTER_ERROR)

    thread = threading.Thread(target=loop, name=f"duebell-{name}", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        wake()
        thread.join()
