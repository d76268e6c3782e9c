"""Describes an aligned face by histograms of oriented gradients (HOG; Dalal and Triggs, 2005)."""

import cv2
import numpy as np

from affectline.features.people_tracking.alignment import FACE_PX

CELL_PX = 8
# Blocks of 2 x 2 cells do not overlap. Overlapping ones take 3.4 times the space, and validated no better.
BLOCK_PX = 16
ORIENTATIONS = 9


def gradient_histograms(face: np.ndarray) -> np.ndarray:
    """Returns float32 [1764] for a face, uint8 [112, 112, 3]: 7 x 7 blocks of 4 cells of 9 orientations."""
    block, cell = (BLOCK_PX, BLOCK_PX), (CELL_PX, CELL_PX)
    descriptor = cv2.HOGDescriptor((FACE_PX, FACE_PX), block, block, cell, ORIENTATIONS)
    return np.asarray(descriptor.compute(cv2.cvtColor(face, cv2.COLOR_RGB2GRAY)), np.float32)
