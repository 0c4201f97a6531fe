"""Loading an SDK makes a great many objects that live for good, so the collector need not look."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collection() -> Iterator[None]:
    """Quickens both the start and the exit. Only a command may do this: a library has a host."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
