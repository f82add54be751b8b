"""Watch the working directory, for `duebell serve --reload`."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import watchfiles

from duebell.base.log import log
from duebell.base.text import printable
from duebell.runtime.loops import looping


@contextmanager
def reloading(reload: Callable[[], None]) -> Iterator[None]:
    stop = threading.Event()

    def watch() -> None:
        only_code = watchfiles.PythonFilter()
        for changes in watchfiles.watch(
            ".", watch_filter=only_code, stop_event=stop, ignore_permission_denied=True
        ):
            names = sorted({os.path.relpath(path) for _, path in changes})
            log.info("Reloading, as %s changed", printable(", ".join(names[:3])))
            reload()

    with looping("reloader", watch, stop.set):
        yield
