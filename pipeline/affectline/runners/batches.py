"""Groups decoded inputs into batches of similar length."""

from collections import deque
from typing import Any


class Batcher:
    """Collects decoded inputs, sorts them by length, and cuts them into batches."""

    def __init__(self, batch_length: int, sort_window_batches: int) -> None:
        self._batch_length = batch_length
        self._sort_at_length = batch_length * sort_window_batches
        self._waiting: list[tuple[int, str, Any]] = []
        self._waiting_length = 0
        # Each maps key -> decoded input.
        self.ready: deque[dict[str, Any]] = deque()

    def add(self, key: str, decoded: Any, length: int) -> None:
        self._waiting.append((length, key, decoded))
        self._waiting_length += length
        if self._waiting_length >= self._sort_at_length:
            self.cut()

    def cut(self) -> None:
        """Turns all waiting inputs into batches. Each batch ends with the input that fills it."""
        filled = self._batch_length
        for length, key, decoded in sorted(self._waiting, key=lambda entry: entry[0]):
            if filled >= self._batch_length:
                self.ready.append({})
                filled = 0
            self.ready[-1][key] = decoded
            filled += length
        self._waiting, self._waiting_length = [], 0
