"""The photo model: a detector that proposes boxes, and a reader that reads them or finds them empty."""

from typing import TypeVar

import flax.linen as nn
import numpy as np
from jaxtyping import Array, Float

from svhn.models.columns import ColumnReader
from svhn.models.detector import Detector

Boxes = TypeVar("Boxes", np.ndarray, Array)

# The room around a box, in box heights. It is wide, so that a digit the detector missed is still read.
_ROOM = np.array([-0.42, -0.15, 0.42, 0.15], np.float32)


def reading_window(box: Boxes) -> Boxes:
    """What the reader sees of each box, in training and in use."""
    width, height = box[..., 2:3] - box[..., 0:1], box[..., 3:4] - box[..., 1:2]
    return box + height.clip(max=2.5 * width) * _ROOM  # stacked digits need less


class Finder(nn.Module):
    detector: Detector
    reader: ColumnReader

    def detect(self, pixels: Float[Array, "batch height width"], train: bool = False) -> tuple[Array, Array]:
        return self.detector(pixels, train)

    def __call__(self, crops: Float[Array, "batch height width"], train: bool = False) -> Array:
        return self.reader(crops, train)
