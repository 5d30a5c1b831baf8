"""What a picture shows besides its digit, and what the camera does to it. Ink counts as positive."""

import numpy as np
from jaxtyping import Bool

from mnist.data import resampling
from mnist.data.synthetic.surface import Planes, Surface, Values, scenery
from mnist.data.synthetic.writing import Hand

UPRIGHT = np.float32(np.pi / 2)

# Each mark takes the surface, the digit's hand and the size of the whole picture.


def underline(surface: Surface, hand: Hand, extent: Values) -> Planes:
    y = hand.height / 2 + hand.pen + surface.uniform(0.04, 0.4)
    length, width = surface.uniform(0.6, 2.2), hand.pen * surface.uniform(0.6, 1.3)
    return surface.dash(y, surface.normal(0.2), surface.normal(0.1), length, width, surface.normal(0.1))


def full_stop(surface: Surface, hand: Hand, extent: Values) -> Planes:
    y, x = surface.uniform(0.2, 0.55), hand.width / 2 + surface.uniform(0.08, 0.5)
    width = (hand.pen * surface.uniform(1, 2)).clip(0.06, 0.2)
    return surface.dash(y, x, surface.normal(1), surface.uniform(0, 0.08), width)


def speck(surface: Surface, hand: Hand, extent: Values) -> Planes:
    y, x = surface.normal(extent / 3), surface.normal(extent / 3)
    length = surface.log_uniform(0.01, 0.15) * (1 + 2 * (np.hypot(y, x) > 1.2))
    return surface.uniform(0.2, 1) * surface.dash(y, x, surface.normal(2), length, surface.uniform(0.02, 0.1))


def cell(surface: Surface, hand: Hand, extent: Values) -> Planes:
    """A form's box or a table's rules. Any side may be missing, and any may touch the digit."""
    axes = surface.turned(surface.normal(0.03))
    is_box, width = surface.chance(0.4), surface.log_uniform(0.02, 0.11)
    room = np.where(is_box, surface.uniform(0.15, 0.6), extent / 2)
    halves = hand.height / 2, np.maximum(hand.width / 2, 0.25)
    gaps = [
        sign * axis - half - room * surface.uniform(0.03, 1)
        for axis, half in zip(axes, halves, strict=True)
        for sign in (1, -1)
    ]
    beyond = np.maximum.reduce(gaps) * is_box
    distance = np.minimum.reduce(
        [np.abs(gap) + np.float32(99) * surface.chance(0.4 * ~is_box) for gap in gaps]
    )
    return surface.log_uniform(0.3, 1.8) * surface.stroke(np.maximum(distance, beyond), width)


def rule(surface: Surface, hand: Hand, extent: Values) -> Planes:
    """A long straight line, clear of the digit."""
    is_upright, away = surface.chance(0.5), surface.sign() * surface.uniform(0.7, 0.7 + 0.6 * extent)
    aside, length = surface.normal(extent / 5), surface.uniform(2, 2 + 2 * extent)
    y, x = np.where(is_upright, aside, away), np.where(is_upright, away, aside)
    line = surface.dash(
        y, x, surface.normal(0.02) + UPRIGHT * is_upright, length, surface.log_uniform(0.03, 0.2)
    )
    return surface.log_uniform(0.3, 2) * line


def ruling(surface: Surface, hand: Hand, extent: Values) -> Planes:
    """Lined or squared paper."""
    pitch, width = surface.log_uniform(0.4, 2.5), surface.log_uniform(0.015, 0.05)
    turns = [axis / pitch + surface.uniform(0, 1) for axis in surface.turned(surface.normal(0.04))]
    level, upright = (surface.stroke(np.abs(turn - np.rint(turn)) * pitch, width) for turn in turns)
    strength = surface.log_uniform(0.1, 0.7) * np.minimum(hand.pen / width, 1)
    return strength * np.maximum(level, upright * surface.chance(0.4))


MARKS = (
    (underline, 0.17),
    (full_stop, 0.17),
    (speck, 0.25),
    (speck, 0.15),
    (cell, 0.27),
    (rule, 0.2),
    (ruling, 0.2),
)


def light(surface: Surface, extent: Values, visibility: Values) -> Planes:
    """Uneven light, mottled paper and a shadow's edge. Harsh light varies more than the ink does."""
    seen = (np.ptp(surface.y, axis=1, keepdims=True) / extent).clip(0.3, 1)
    through = surface.normal(extent / 4), surface.normal(extent / 4)
    across, along = surface.turned(surface.uniform(0, 7), *through)
    is_harsh = surface.chance(0.3)
    softness = np.maximum(surface.log_uniform(0.01, 0.25) * extent, surface.pixel)
    shadow = (across / softness).clip(0, 1) * surface.chance(np.where(is_harsh, 0.7, 0.15))
    uneven = seen * surface.log_uniform(0.01, 0.15) * surface.field(3) + surface.normal(0.3) * along / extent
    strength = visibility * np.where(is_harsh, surface.log_uniform(1, 4), 1)
    mottle = visibility * surface.log_uniform(0.003, 0.06) * surface.field(14)
    return strength * (uneven + surface.uniform(0.1, 0.8) * shadow) + mottle


def pad(surface: Surface, picture: Planes, centre: np.ndarray, extent: Values) -> Planes:
    """As a picture that is not square is put on the canvas."""
    is_wide = surface.chance(0.5)
    middle = np.where(is_wide, centre[:, :1], centre[:, 1:])
    half = np.maximum(surface.uniform(0.2, 0.48) * extent, np.abs(middle) + 0.5)
    is_padding = np.abs(np.where(is_wide, surface.y, surface.x) - middle) > half
    sample = picture[:, ::4, ::4].reshape(len(picture), 1, (picture.shape[1] // 4) ** 2)
    return np.where(is_padding, np.median(sample, 2, keepdims=True), picture)


def surround(surface: Surface, picture: Planes, extent: Values) -> Planes:
    """Beyond the sheet's edges lies a table, or a scanner's lid."""
    axes = surface.turned(surface.normal(0.08) * surface.chance(0.3))
    gaps = [
        sign * axis - surface.uniform(0.6, 0.6 + 0.4 * extent) - np.float32(99) * surface.chance(absent)
        for axis, absent in zip(axes, (0.7, 0.45), strict=True)
        for sign in (1, -1)
    ]
    beyond = np.maximum.reduce(gaps)
    # A band of limited width, as when the dark margin of a scan is padded with the colour of its paper.
    band = np.where(surface.chance(0.5), surface.uniform(0.03, 0.35) * extent, 99)
    cover = (np.minimum(beyond, band - beyond) / (surface.pixel * surface.uniform(1, 2))).clip(0, 1)
    level = np.where(surface.chance(0.7), surface.log_uniform(0.6, 5), surface.normal(0.4))
    behind = level * np.ones_like(picture)
    busy = np.flatnonzero(surface.chance(0.12))
    behind[busy] *= 0.3 + scenery(surface[busy])
    return picture + (behind - picture) * cover


def photograph(
    surface: Surface, picture: Planes, pixels: Values, grain: Values, binary: Bool[np.ndarray, "count 1 1"]
) -> Planes:
    """As taken with so many `pixels` a side, perhaps in black and white only, and enlarged again."""
    side = picture.shape[1]
    step, centres = (side / pixels[:, 0]).clip(1), (resampling.steps(side) + 0.5) * side
    down = resampling.weights(centres * step, step[:, 0] * surface.uniform(0.5, 1.2).ravel(), side)
    small = down @ picture @ down.mT
    small += grain * surface.random.standard_normal(small.shape, np.float32)
    small = np.where(binary, small > surface.uniform(0.25, 0.5) * small.max((1, 2), keepdims=True), small)
    up = resampling.weights(centres / step, np.ones(len(step), np.float32), side)
    return up @ small @ up.mT
