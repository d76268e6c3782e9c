"""The callback through which long work reports its progress."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

# How often progress is written where there is no bar to redraw.
LOG_EVERY_S = 30.0

# Given a title and a total, opens a display and yields the function that advances it.
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]


@contextmanager
def no_progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    yield lambda count: None
