"""Draws a signal and its two components as small square pictures.

Short signals are stretched, never padded. The recipe is our own, as Res-SIN's is unconfirmed.
"""

import math

import numpy as np
from PIL import Image

from affectline.eda.cvxeda import check_positive
from affectline.errors import BadInputError

SIDE = 50
# In standard deviations of the recording, and above the solver's own error.
FLAT_RANGE = 1e-4


def signal_images(mixed: np.ndarray, phasic: np.ndarray, tonic: np.ndarray, rate_hz: float) -> np.ndarray:
    """Returns float32 [3, 50, 50] in 0..1, from equal cuts [n] of a z-scored signal and its components.

    Each is folded into rows of one second, scaled from its minimum to its maximum, and resized. An
    incomplete last second is left out, and a flat component is black.
    """
    check_positive(rate_hz=rate_hz)
    shapes = [np.shape(component) for component in (mixed, phasic, tonic)]
    if len(set(shapes)) > 1 or len(shapes[0]) != 1:
        raise ValueError(f"mixed, phasic and tonic must have one dimension and one length, not {shapes}.")
    components = np.array([mixed, phasic, tonic], dtype=np.float64)
    if not np.isfinite(components).all():
        raise BadInputError("The EDA signal is not finite. Fill the gap or cut the recording there.")

    n = components.shape[1]
    # At 51.2 Hz a second has 51 or 52 samples, so a second that lacks less than one sample is complete.
    seconds = math.ceil((n + 1) / rate_hz - 1e-9) - 1
    if seconds < 1 or n == 0:
        raise BadInputError(
            f"The EDA span is too short for an image: {n / rate_hz:.3g} s, and it needs 1 s. Lengthen it."
        )
    width = max(round(rate_hz), 1)
    positions = np.arange(seconds * width) * (rate_hz / width)
    folded = (np.interp(positions, np.arange(n), values).reshape(seconds, width) for values in components)
    return np.stack([_picture(rows) for rows in folded])


def _picture(rows: np.ndarray) -> np.ndarray:
    low, high = rows.min(), rows.max()
    if high - low <= FLAT_RANGE:
        return np.zeros((SIDE, SIDE), np.float32)
    image = Image.fromarray(((rows - low) / (high - low)).astype(np.float32))
    # Pillow widens the filter when it shrinks, so no response falls between two rows of the picture.
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)).clip(0, 1)
