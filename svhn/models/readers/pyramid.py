"""A photo at all the scales that the detector needs, cut into tiles of one shape.

The levels lie side by side on one sheet, so a small photo takes two or three tiles, and one compiled
program serves photos of every size.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int, UInt8
from PIL import Image

from svhn.data.boxes import Box
from svhn.models.detector import SIZES, STRIDE, cell_centres

# Each as x and y. A tile answers for its core; the margin only gives the core its surroundings.
CORE, MARGIN = np.array([192, 64]), np.array([32, 16])
STEP = 1.6  # between levels
GAP = 16
LONGEST_SIDE = 4096


def mean_grey(photo: Image.Image) -> int:
    """What lies beyond a photo's edge, in training too."""
    return round(np.average(np.arange(256), weights=photo.histogram()))


@dataclass(frozen=True)
class Pyramid:
    tiles: list[UInt8[np.ndarray, "height width"]]
    corners: Int[np.ndarray, "tiles 2"]  # of each tile's core, on the sheet
    lefts: Int[np.ndarray, " levels"]  # where each level starts on the sheet
    sizes: Int[np.ndarray, "levels 2"]
    beyond: int  # the grey around the levels

    def detections(
        self, scores: Float[np.ndarray, "tiles rows columns"], boxes: Box, floor: float
    ) -> tuple[Float[np.ndarray, " found"], Float[np.ndarray, "found 4"]]:
        """The detector's outputs that score above `floor`, with their boxes as shares of the photo."""
        centres = cell_centres(*scores.shape[1:])
        in_core = ((centres > MARGIN) & (centres < MARGIN + CORE)).all(axis=-1)
        tile, row, column = np.nonzero((scores > floor) & in_core)
        boxes = boxes[tile, row, column] + np.tile(self.corners[tile] - MARGIN, 2)
        level = np.searchsorted(self.lefts[1:] - GAP / 2, (boxes[:, 0] + boxes[:, 2]) / 2)
        boxes[:, ::2] -= self.lefts[level, None]
        boxes /= np.tile(self.sizes[level], 2)
        middle = (boxes[:, :2] + boxes[:, 2:]) / 2
        inside = ((middle > 0) & (middle < 1)).all(axis=1)
        return scores[tile, row, column][inside], boxes[inside]


def build(photo: Image.Image, max_pixels: int) -> Pyramid:
    scale = min(1, (max_pixels / photo.width / photo.height) ** 0.5, LONGEST_SIDE / max(photo.size))
    sizes = [np.array(photo.size) * scale]
    # The last level suits a number that fills the photo.
    while max(sizes[-1][1], sizes[-1][0] / 4) > SIZES[1] * 0.85 and sizes[-1].min() > STRIDE:
        sizes.append(sizes[-1] / STEP)
    whole = np.maximum(np.round(sizes), 1).astype(int)
    lefts = np.cumsum(whole[:, 0] + GAP) - whole[:, 0] - GAP

    extent = -(-np.array([lefts[-1] + whole[-1, 0], whole[0, 1]]) // CORE) * CORE
    beyond = mean_grey(photo)
    sheet = Image.new("L", tuple(extent + 2 * MARGIN), beyond)
    corners: set[tuple[int, int]] = set()
    level = photo
    for left, (width, height) in zip(lefts.tolist(), whole.tolist(), strict=True):
        level = level.resize((width, height), Image.Resampling.HAMMING)
        sheet.paste(level, (left + MARGIN[0], MARGIN[1]))
        across = range(left // CORE[0] * CORE[0], left + width, CORE[0])
        corners.update((x, y) for x in across for y in range(0, height, CORE[1]))
    pixels, (width, height) = np.asarray(sheet), CORE + 2 * MARGIN
    tiles = [pixels[y : y + height, x : x + width] for x, y in sorted(corners)]
    return Pyramid(tiles, np.array(sorted(corners)), lefts, whole, beyond)
