"""Keeps the garbage collector away from what a function sets up."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def init_phase() -> Iterator[None]:
    """Exempt what is set up inside from collection: it never dies, and walking it is slow."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
