"""Sending what all the spans of a file share through a decoder's pipe once, and not with each span."""

from dataclasses import replace
from typing import Any


class LastWhole:
    """One end's memory of the last `whole` that crossed a pipe. See `Encoder.decode`."""

    def __init__(self) -> None:
        self._whole: Any = None

    def strip(self, decoded: Any) -> Any:
        """The result to send: without its `whole` if the other end has that."""
        if hasattr(decoded, "whole"):
            if decoded.whole is self._whole:
                return replace(decoded, whole=None)
            self._whole = decoded.whole
        return decoded

    def restore(self, decoded: Any) -> Any:
        """The inverse of `strip`."""
        if hasattr(decoded, "whole"):
            if decoded.whole is None:
                return replace(decoded, whole=self._whole)
            self._whole = decoded.whole
        return decoded
