"""Pauses Python's cycle collector, which walks all objects each time that they have grown by a quarter."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def python_gc_paused() -> Iterator[None]:
    """Pauses it around code that makes many objects and no cycles, which saves up to a quarter."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
