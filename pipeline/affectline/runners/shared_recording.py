"""Sending what all the spans of a file share through a decoder's pipe once, and not with each span."""

from dataclasses import replace
from typing import Any


class SharedRecording:
    """One end's memory of the last `recording` that crossed a pipe. See `Encoder.decode`."""

    def __init__(self) -> None:
        self._recording: Any = None

    def strip(self, decoded: Any) -> Any:
        """The result to send: without its `recording` if the other end has that."""
        if hasattr(decoded, "recording"):
            if decoded.recording is self._recording:
                return replace(decoded, recording=None)
            self._recording = decoded.recording
        return decoded

    def restore(self, decoded: Any) -> Any:
        """The inverse of `strip`."""
        if hasattr(decoded, "recording"):
            if decoded.recording is None:
                return replace(decoded, recording=self._recording)
            self._recording = decoded.recording
        return decoded
