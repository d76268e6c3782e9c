"""Sends the recording that a file's spans share through a decoder's pipe once, not with each span."""

from dataclasses import replace
from typing import Any


class RecordingTransfer:
    """Remembers, at one end of a pipe, the last `recording` that crossed it. See `LoadedExtractor.decode`."""

    def __init__(self) -> None:
        self._recording: Any = None

    def strip(self, decoded: Any) -> Any:
        """Returns the result to send, without its `recording` if the other end has that."""
        if hasattr(decoded, "recording"):
            if decoded.recording is self._recording:
                return replace(decoded, recording=None)
            self._recording = decoded.recording
        return decoded

    def restore(self, decoded: Any) -> Any:
        """Returns a received result with the `recording` that `strip` left out."""
        if hasattr(decoded, "recording"):
            if decoded.recording is None:
                return replace(decoded, recording=self._recording)
            self._recording = decoded.recording
        return decoded
