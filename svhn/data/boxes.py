"""Boxes as (left, top, right, bottom) in pixels, and the crops that they give."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Real
from PIL import Image, ImageDraw

Box = Real[np.ndarray, "... 4"]
Areas = Real[np.ndarray, "..."]

# The report grows the number's box by this share of its size on each side.
CROP_MARGIN = 0.15


def union(boxes: Real[np.ndarray, "boxes 4"]) -> Box:
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def grow(box: Box, share: float) -> Box:
    size = box[..., 2:] - box[..., :2]
    return box + share * np.concatenate([-size, size], axis=-1)


def area(box: Box) -> Areas:
    return (box[..., 2:] - box[..., :2]).clip(0).prod(axis=-1)


def shared_area(box: Box, others: Box) -> Areas:
    corners = np.maximum(box[..., :2], others[..., :2]), np.minimum(box[..., 2:], others[..., 2:])
    return area(np.concatenate(corners, axis=-1))


def overlap(box: Box, others: Box) -> Float[np.ndarray, "..."]:
    """Intersection over union."""
    shared = shared_area(box, others)
    return shared / np.maximum(area(box) + area(others) - shared, 1e-9)


def reading_order(boxes: Sequence[Sequence[float]]) -> list[int]:
    """Line by line, from the left. A box is on a line if its middle is level with that line's first box."""
    places, line_ends = {}, -math.inf
    for index in sorted(range(len(boxes)), key=lambda index: boxes[index][1] + boxes[index][3]):
        left, top, _, bottom = boxes[index]
        if (top + bottom) / 2 > line_ends:
            line_ends = bottom
        places[index] = line_ends, left
    return sorted(places, key=places.__getitem__)


def pixels_within(box: Box, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """The whole pixels of a box that lie in a picture of this width and height: at least one."""
    left, top = (min(max(math.floor(box[axis] + 0.5), 0), size[axis] - 1) for axis in (0, 1))
    right, bottom = (min(math.floor(box[2 + axis] + 0.5), size[axis]) for axis in (0, 1))
    return left, top, max(right, left + 1), max(bottom, top + 1)


def crop(photo: Image.Image, box: Box) -> Image.Image:
    """The report's crop of a number."""
    return photo.crop(pixels_within(grow(box, CROP_MARGIN), photo.size))


def drawn(picture: Image.Image, boxes: Float[np.ndarray, "boxes 4"], side: int) -> Image.Image:
    """The picture, scaled to a longer side of `side`, with the boxes on it."""
    scale = side / max(picture.size)
    picture = picture.resize((round(picture.width * scale) or 1, round(picture.height * scale) or 1))
    for box in boxes * scale:
        ImageDraw.Draw(picture).rectangle(
            np.sort(box.reshape(2, 2), 0).ravel().tolist(), None, "lime", side // 150
        )
    return picture


def digit_free_parts(box: Box, size: tuple[int, int]) -> list[tuple[int, int, int, int]]:
    """What lies left of, right of, above and below a number's crop, where that is 16 pixels or more."""
    left, top, right, bottom = pixels_within(grow(box, CROP_MARGIN), size)
    width, height = size
    parts = [(0, 0, left, height), (right, 0, width, height), (0, 0, width, top), (0, bottom, width, height)]
    return [part for part in parts if min(part[2] - part[0], part[3] - part[1]) >= 16]
