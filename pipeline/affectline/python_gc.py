"""Python's cycle collector, which walks all objects again each time that they have grown by a quarter."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def python_gc_paused() -> Iterator[None]:
    """For code that makes many objects and no cycles. It saves up to a quarter of that code's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
