"""Computes a window of Pillow's 8-bit resize, bit for bit, with vector instructions and without the rest.

Pillow filters across, rounds to bytes, and filters down, with whole-number weights that sum to about 2**22.
"""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit
from PIL import Image

_BITS = 22
_HALF = 1 << (_BITS - 1)
_STRIP_PX = 64
# How far Lanczos, the widest of the usual filters, reaches on either side, in pixels of the smaller image.
_REACH_PX = 3


@dataclass(frozen=True)
class AxisFilter:
    """The filter of a resize along one axis.

    Output pixel `o` is `weights[o]` times the input from `used.start + firsts[o]` on.
    """

    used: slice
    firsts: np.ndarray  # int64 [outputs]
    weights: np.ndarray  # int32 [outputs, taps]

    @classmethod
    def of(cls, old_px: int, new_px: int, kept: slice, resample: Image.Resampling) -> "AxisFilter":
        # Pillow is asked for its weights: each row of a comb has at most one tooth under any filter.
        scale = old_px / new_px
        period = min(old_px, 2 * math.ceil(_REACH_PX * max(scale, 1)) + 3)
        comb = (np.arange(old_px) % period == np.arange(period)[:, None]).astype(np.int32) << _BITS
        responses = np.asarray(Image.fromarray(comb).resize((new_px, period), resample))
        outputs = np.arange(new_px)[kept, None]
        firsts = (((outputs + 0.5) * scale).astype(np.int64) - period // 2).clip(0, old_px - period)
        weights = responses[(firsts + np.arange(period)) % period, outputs]
        start = int(firsts[0, 0])
        return cls(slice(start, int(firsts[-1, 0]) + period), firsts[:, 0] - start, weights)


def resize(pixels: np.ndarray, rows: AxisFilter, columns: AxisFilter) -> np.ndarray:
    """Resizes and crops uint8 [H, W, 3] to uint8 [rows, columns, 3]."""
    lines = np.ascontiguousarray(pixels[rows.used]).reshape(-1, 3 * pixels.shape[1])
    # Filtering is fastest from line to line, so each pass turns the picture first.
    lines = _filter(_transpose(lines, columns.used.start, columns.used.stop), columns.firsts, columns.weights)
    lines = _filter(_transpose(lines, 0, lines.shape[1] // 3), rows.firsts, rows.weights)
    return lines.reshape(len(lines), -1, 3)


@njit(cache=True, nogil=True)
def _transpose(lines: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Turns uint8 [H, 3 W] into uint8 [stop - start, 3 H]."""
    height = len(lines)
    turned = np.empty((stop - start, 3 * height), np.uint8)
    # Unsigned indices spare the test for negative ones.
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    for top in range(0, height, _STRIP_PX):
        for x in range(start, stop):
            new_y, old_x = np.uint64(x - start), np.uint64(3 * x)
            for y in range(np.uint64(top), np.uint64(min(top + _STRIP_PX, height))):
                new_x = three * np.uint64(y)
                turned[new_y, new_x] = lines[y, old_x]
                turned[new_y, new_x + one] = lines[y, old_x + one]
                turned[new_y, new_x + two] = lines[y, old_x + two]
    return turned


@njit(cache=True, nogil=True)
def _filter(lines: np.ndarray, firsts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    length = lines.shape[1]
    result = np.empty((len(firsts), length), np.uint8)
    sums = np.empty(length, np.int32)
    for output in range(len(firsts)):
        for at in range(length):
            sums[at] = _HALF
        for tap in range(weights.shape[1]):
            weight = weights[output, tap]
            if weight != 0:
                line = lines[firsts[output] + tap]
                for at in range(length):
                    sums[at] += weight * line[at]
        target = result[output]
        for at in range(length):
            target[at] = min(max(np.int32(sums[at] >> _BITS), np.int32(0)), np.int32(255))
    return result
