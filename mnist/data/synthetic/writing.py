"""Writing glyphs: a hand's slant and tremor, and a pen."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from mnist.data.synthetic import glyphs as kinds
from mnist.data.synthetic.glyphs import BOX, REACH, SIDE, Glyphs
from mnist.data.synthetic.surface import Planes, Rows, Surface, Values

MNIST_PEN = 0.125  # as a share of a digit's size


class Hand(NamedTuple):
    """How each row's glyph is written."""

    glyph: Int[np.ndarray, " count"]
    matrix: Float[np.ndarray, "count 2 3"]  # from the surface to the glyph's pixels
    height: Values  # the larger of these two is 1
    width: Values
    pen: Values
    retraced: Bool[np.ndarray, "count 1 1"]  # if not, the glyph keeps its own strokes
    tremor: Values

    def take(self, rows: Rows) -> Self:
        return type(self)(*(part[rows] for part in self))


def choose_hand(
    surface: Surface,
    glyphs: Glyphs,
    kind: Int[np.ndarray, " count"],
    stretched: Bool[np.ndarray, "count 1 1"],
) -> Hand:
    """A `stretched` glyph is made as wide as it is tall, or as nearly so as keeps a 1 a stroke."""
    glyph, kind = glyphs.pick(surface.random, kind), kind[:, None, None]
    is_print = np.isin(kind, (kinds.PRINTED, kinds.PRINTED_OTHER, kinds.WORD))
    retraced = surface.chance(np.select([kind == kinds.HANDWRITTEN, is_print], [0.45, 0.15], 1))
    pen = np.where(
        retraced, surface.log_uniform(np.where(surface.chance(0.25), 0.012, 0.035), 0.19), np.float32(0.11)
    )
    pen = np.where(stretched, pen.clip(0.07, 0.14), pen)
    freedom = surface.uniform(0.3, 1.3) * np.where(is_print, np.float32(0.6), 1)
    angle, slant = surface.normal(0.11 * freedom), surface.normal(0.15 * freedom)
    slant -= surface.uniform(0, 0.45) * surface.chance(0.5 * (kind == kinds.DRAWN) + 0.1)
    cos, sin, wide = np.cos(angle), np.sin(angle), np.exp(surface.normal(0.17 * freedom))
    forward = np.block([[cos, -sin * wide], [sin + slant, cos * wide]])
    points = forward @ glyphs.outlines[glyph].astype(np.float32).mT
    low, high = points.min(2, keepdims=True), points.max(2, keepdims=True)
    extent = high - low + 1
    widening = np.where(stretched, (extent[:, :1] / extent[:, 1:]).clip(0.5, 2.2), 1)
    scale = np.concatenate([np.ones_like(widening), widening], 1)
    scale *= (1 - pen) / np.maximum((extent * scale).max(1, keepdims=True), BOX / 4)
    backward = np.linalg.inv(forward)
    matrix = np.concatenate([backward / scale.mT, backward @ (low + high) / 2], 2)
    height, width = np.split(extent * scale + pen, 2, axis=1)
    return Hand(glyph, matrix, height, width, pen, retraced, 0.028 * BOX * freedom)


def write(surface: Surface, glyphs: Glyphs, hand: Hand) -> tuple[Planes, Planes]:
    """The ink, and the same strokes as MNIST's pen would have made them."""
    row, column = (
        matrix[..., :1] * surface.y
        + (matrix[..., 1:2] * surface.x + matrix[..., 2:])
        # A digit that fills little of the surface would only be moved by a field as wide as that.
        + hand.tremor * (surface.pixel < 0.09) * surface.field(5)
        for matrix in np.split(hand.matrix, 2, axis=1)
    )
    own, nearness = _sample(glyphs, hand.glyph, row, column)
    scale = np.abs(np.linalg.det(hand.matrix[..., :2]))[:, None, None] ** -0.5
    distance = np.where(nearness > 1, (255 - nearness) * (REACH / 255 * scale), 9)
    pressure = surface.field(6)
    ink = surface.stroke(distance, hand.pen * (1 + surface.uniform(0, 0.25) * pressure).clip(0.4))
    faintest = surface.uniform(-0.3, 0.35).clip(0)
    own = ((own / 255 - faintest) / (surface.uniform(0.6, 1.4).clip(0, 1) - faintest)).clip(0, 1)
    ink = np.where(hand.retraced | (surface.pixel > 0.17), ink, own)
    return ink * (1 - surface.uniform(-0.25, 0.35).clip(0) * (1 - pressure)).clip(0.25, 1), surface.stroke(
        distance, MNIST_PEN
    )


def _sample(glyphs: Glyphs, glyph: Int[np.ndarray, " count"], row: Planes, column: Planes) -> list[Planes]:
    """Both fields, bilinearly. They are fetched together, as the two bytes of one number."""
    row, column = row.clip(0, SIDE - 1.001), column.clip(0, SIDE - 1.001)
    top, left = np.floor(row), np.floor(column)
    down, right = row - top, column - left
    index = (top * SIDE + left).astype(np.intp) + glyph[:, None, None] * SIDE**2
    pairs = glyphs.fields.view("<u2").ravel()
    corners = [pairs[offset:].take(index) for offset in (0, 1, SIDE, SIDE + 1)]
    fields = []
    for shift in (0, 8):
        a, b, c, d = ((corner >> shift & 255).astype(np.float32) for corner in corners)
        upper = a + (b - a) * right
        fields.append(upper + (c + (d - c) * right - upper) * down)
    return fields
