"""Batches of scenes: whole pictures for the finder, and close-ups for the reader."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from mnist.data import resampling
from mnist.data.framing import CANVAS, CLOSE_UP, MARGIN, NO_DIGIT, VIEW
from mnist.data.synthetic import glyphs as kinds
from mnist.data.synthetic import paper
from mnist.data.synthetic.glyphs import Glyphs
from mnist.data.synthetic.surface import Planes, Rows, Surface, Values, scenery
from mnist.data.synthetic.writing import Hand, choose_hand, write

SMALLEST = 0.045  # of a digit, as a share of the picture

ONE, SEVERAL, BLANK, PHOTO = range(4)
VIEW_SHARES, CLOSE_UP_SHARES = (0.77, 0.09, 0.08, 0.06), (0.935, 0.03, 0.02, 0.015)
GLYPH_SHARES = (0.59, 0.3, 0.03, 0.02, 0.05, 0.01)  # by kind


class Views(NamedTuple):
    pictures: Planes
    boxes: Float[np.ndarray, "count 3"]  # centre (y, x) and size, as shares of the picture
    is_light: Bool[np.ndarray, " count"]  # the ink, against its paper
    has_glyph: Bool[np.ndarray, " count"]
    has_one: Bool[np.ndarray, " count"]


class CloseUps(NamedTuple):
    pictures: Planes  # with light ink
    inside: Bool[np.ndarray, "count side side"]  # of the picture's edges
    labels: Int[np.ndarray, " count"]
    strokes: Planes  # in MNIST's pen
    has_strokes: Bool[np.ndarray, " count"]


class _Layout(NamedTuple):
    content: Int[np.ndarray, " count"]
    hand: Hand
    extent: Values  # of the picture
    centre: Float[np.ndarray, "count 2 1"]
    is_plain: Bool[np.ndarray, " count"]


def views(random: np.random.Generator, glyphs: Glyphs, count: int) -> Views:
    layout = _lay_out(random, glyphs, count, VIEW_SHARES)
    surface = _surface(random, layout.centre, layout.extent, VIEW)
    pictures, _ = _paint(surface, glyphs, layout, farthest=layout.extent / 2)
    is_light = surface.chance(0.35)
    boxes = np.concatenate([0.5 - layout.centre / layout.extent, 1 / layout.extent], 1)[..., 0]
    pictures = np.where(is_light, pictures, -pictures)
    return Views(pictures, boxes, is_light.ravel(), layout.content <= SEVERAL, layout.content == ONE)


def close_ups(random: np.random.Generator, glyphs: Glyphs, count: int) -> CloseUps:
    layout = _lay_out(random, glyphs, count, CLOSE_UP_SHARES)
    centre, side = misplaced(random, 1 / layout.extent)
    surface = _surface(random, centre, side, CLOSE_UP)
    pictures, strokes = _paint(surface, glyphs, layout, farthest=0 * side)
    y, x = np.split(layout.centre, 2, axis=1)
    inside = (np.abs(surface.y - y) < layout.extent / 2) & (np.abs(surface.x - x) < layout.extent / 2)
    labels = np.where(layout.content == ONE, glyphs.labels[layout.hand.glyph], NO_DIGIT)
    return CloseUps(pictures, inside, labels, strokes, layout.content != PHOTO)


def misplaced(random: np.random.Generator, size: Values) -> tuple[Float[np.ndarray, "count 2 1"], Values]:
    """A close-up's centre and side, in digits. The finder is less exact about a small digit."""
    error = (0.025 + 0.005 / size) * random.standard_normal((len(size), 3, 1), np.float32)
    return error[:, :2], MARGIN * np.exp(1.6 * error[:, 2:])


def _surface(random: np.random.Generator, centre: np.ndarray, side: Values, pixels: int) -> Surface:
    places = centre + side * resampling.steps(pixels)
    return Surface(random, places[:, 0, :, None], places[:, 1:], 1.3 * side / pixels)


def _lay_out(random: np.random.Generator, glyphs: Glyphs, count: int, shares: tuple[float, ...]) -> _Layout:
    dice = _surface(random, np.zeros((count, 2, 1)), np.ones((count, 1, 1)), 1)
    content = random.choice(len(shares), count, p=shares)
    is_tight = dice.chance(0.17 * (content == ONE)[:, None, None])
    kind = random.choice(len(GLYPH_SHARES), count, p=GLYPH_SHARES)
    hand = choose_hand(dice, glyphs, kind, is_tight & dice.chance(0.55))
    size = np.where(dice.chance(0.5), dice.uniform(0.35, 0.9), dice.log_uniform(SMALLEST, 0.4))
    size = np.where(content[:, None, None] == SEVERAL, size.clip(0.1) * 0.7, size)
    extent = 1 / np.where(is_tight, dice.uniform(0.92, 1.08), size)
    # Some digits lie against an edge, or a little over it.
    room = (extent - np.concatenate([hand.height, hand.width], 1)).clip(0) / 2
    place = (random.standard_normal((count, 2, 1), np.float32) * dice.uniform(0.1, 1)).clip(-1, 1)
    centre = place * (room + dice.uniform(0, 0.08) * ~is_tight) * np.where(is_tight, np.float32(0.4), 1)
    return _Layout(
        content,
        hand,
        extent,
        centre,
        dice.chance(np.where(is_tight, 0.75, 0.25 + 0.25 * (size > 0.55))).ravel(),
    )


def _paint(surface: Surface, glyphs: Glyphs, layout: _Layout, farthest: Values) -> tuple[Planes, Planes]:
    """The picture, and its strokes. Further digits lie at most `farthest` beyond the next place."""
    content, hand, extent, _, is_plain = layout

    def some(share: float | Values) -> Rows:
        return np.flatnonzero(surface.chance(share).ravel() & ~is_plain)

    picture, strokes = (plane * (content <= SEVERAL)[:, None, None] for plane in write(surface, glyphs, hand))
    several = np.flatnonzero(content == SEVERAL)
    for rows, turn in ((several, 1), (several[::3], -1)):
        more = _neighbour(surface[rows], glyphs, hand.take(rows), layout.centre[rows], farthest[rows], turn)
        picture[rows], strokes[rows] = np.maximum(picture[rows], more[0]), np.maximum(strokes[rows], more[1])
    rows = some(0.3 * (extent > 3) * (farthest > 0))
    picture[rows] += _small_print(surface[rows], glyphs, layout.centre[rows], extent[rows])
    for mark, share in paper.MARKS:
        rows = some(share * np.where(extent > 4, 1.6, 1))
        picture[rows] = np.maximum(picture[rows], mark(surface[rows], hand.take(rows), extent[rows]))
    # Where a fine pen covers little of a pixel, light and grain must leave it visible.
    visibility = (hand.pen / surface.pixel).clip(0.1, 1)
    rows = some(0.9)
    picture[rows] += paper.light(surface[rows], extent[rows], visibility[rows])
    rows = some(0.15 + 0.35 * (extent > 4))
    picture[rows] = paper.surround(surface[rows], picture[rows], extent[rows])
    rows = np.flatnonzero(content == PHOTO)
    picture[rows] = scenery(surface[rows])
    rows = some(0.4)
    picture[rows] = paper.pad(surface[rows], picture[rows], layout.centre[rows], extent[rows])

    is_binary = surface.chance(is_plain[:, None, None] * np.where(extent < 1.1, 0.45, 0.05))
    resolution = np.where(is_binary, surface.uniform(14, 20), surface.log_uniform(12, 60))  # pixels a digit
    pixels = np.minimum(resolution, CANVAS / extent) * np.ptp(surface.y, axis=1, keepdims=True)
    grain = visibility * surface.log_uniform(0.004, 0.09) * ~is_plain[:, None, None]
    return paper.photograph(surface, picture, pixels, grain, is_binary), strokes


def _neighbour(
    surface: Surface, glyphs: Glyphs, first: Hand, centre: np.ndarray, farthest: Values, turn: int
) -> tuple[Planes, Planes]:
    """Another glyph of the same kind and pen. With `turn` 1 it lies towards the picture's middle."""
    kind = np.searchsorted(glyphs.starts, first.glyph, "right") - 1
    hand = choose_hand(surface, glyphs, kind, surface.chance(0))._replace(pen=first.pen)
    is_far = surface.chance(0.4)
    gap = (
        (first.width + hand.width) / 2
        + surface.uniform(-0.03, 0.2)
        + is_far * surface.uniform(0, farthest / 2)
    )
    y = surface.normal(0.06) + is_far * (farthest > 0) * surface.uniform(0, 1.5) * centre[:, :1]
    x = np.copysign(gap, turn * centre[:, 1:])
    return write(Surface(surface.random, surface.y - y, surface.x - x, surface.pixel), glyphs, hand)


def _small_print(surface: Surface, glyphs: Glyphs, centre: np.ndarray, extent: Values) -> Planes:
    """A word at the top or the foot of the page, whichever is farther from the digit."""
    hand = choose_hand(surface, glyphs, np.full(len(surface), kinds.WORD), surface.chance(0))
    length = np.minimum(surface.uniform(0.12, 0.35) * extent, 3.5)
    y = centre[:, :1] + np.copysign(extent * surface.uniform(0.42, 0.52), centre[:, :1])
    x = centre[:, 1:] + extent * surface.normal(0.2)
    page = Surface(surface.random, (surface.y - y) / length, (surface.x - x) / length, surface.pixel / length)
    return surface.uniform(0.5, 1.5) * write(page, glyphs, hand)[0]
