"""The shapes that scenes are written with. Each also has its centre line, so that any pen can retrace it."""

from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from PIL import Image, ImageDraw

from common.data.fonts import FONTS, font_glyph
from common.system.parallel import thread_map
from mnist.data import demo
from mnist.data.framing import NO_DIGIT
from mnist.data.synthetic import styles

SIDE, BOX = 56, 40  # twice MNIST's
REACH = 8  # pixels; distances from the centre line are capped here
LETTERS = "ACEFHKMNPRTUVWXYacdefhkmnprtuvwxy&#%?@"  # the others could be taken for digits
HANDWRITTEN, DRAWN, PRINTED, DRAWN_OTHER, PRINTED_OTHER, WORD = range(6)

Masks = UInt8[np.ndarray, "count side side"]


class Glyphs(NamedTuple):
    """Sorted by kind."""

    fields: UInt8[np.ndarray, "count side side 2"]  # its own ink, and nearness to its centre line
    outlines: UInt8[np.ndarray, "count points 2"]  # points of the centre line that include its hull
    labels: Int[np.ndarray, " count"]
    starts: Int[np.ndarray, " bounds"]

    def pick(self, random: np.random.Generator, kinds: Int[np.ndarray, " some"]) -> Int[np.ndarray, " some"]:
        return random.integers(self.starts[kinds], self.starts[kinds + 1])


def collect(
    framed: UInt8[np.ndarray, "count 28 28"], labels: Int[np.ndarray, " count"], drawn: int, seed: int
) -> Glyphs:
    """The given handwriting, `drawn` digits by a simulated pen, print, and shapes that are no digit."""
    random = np.random.default_rng(seed)
    others = [styles.OTHERS[n % len(styles.OTHERS)] for n in range(drawn // 8 + 1)]
    kinds = [
        [(_enlarged(picture), label) for picture, label in zip(framed, labels, strict=True)],
        [(_drawn(random, random.choice(styles.DIGITS[n % 10])), n % 10) for n in range(drawn)],
        [(_printed(font, str(digit)), digit) for font in FONTS for digit in range(10)],
        [(_drawn(random, style), NO_DIGIT) for style in others],
        [(_printed(font, letter), NO_DIGIT) for font in FONTS for letter in LETTERS],
        [(_printed(random.choice(FONTS), _word(random)), NO_DIGIT) for _ in others],
    ]
    masks, classes = zip(*(glyph for kind in kinds for glyph in kind), strict=True)
    parts = thread_map(_traced, (np.stack(masks[n : n + 128]) for n in range(0, len(masks), 128)))
    fields, outlines = map(np.concatenate, zip(*parts, strict=True))
    return Glyphs(fields, outlines, np.array(classes), np.cumsum([0, *map(len, kinds)]))


def _enlarged(picture: UInt8[np.ndarray, "28 28"]) -> UInt8[np.ndarray, "side side"]:
    return np.asarray(Image.fromarray(picture).resize((SIDE, SIDE), Image.Resampling.BICUBIC))


def _drawn(random: np.random.Generator, style: str) -> UInt8[np.ndarray, "side side"]:
    wobble = random.normal(0, random.uniform(0.1, 0.45), (10, 10, 2))
    # Hands differ in where a digit's waist lies, and in whether its strokes meet.
    bulge, width = random.normal(0, 0.025, 2), random.uniform(0.65, 1.05)
    curves = [_spline(len(p)) @ p + random.normal(0, 0.13, 2) for p in demo.strokes(style, wobble)]
    if random.random() < 0.3:
        curves[0] = _hooked(random, curves[0][::-1])[::-1]
    if random.random() < 0.25:
        curves[-1] = _hooked(random, curves[-1])
    curves = [(curve + bulge * curve * (9 - curve)) * (width, 1) for curve in curves]
    low, high = np.vstack(curves).min(0), np.vstack(curves).max(0)
    canvas = Image.new("L", (SIDE, SIDE))
    for curve in curves:
        points = (curve - (low + high) / 2) * (BOX - 3) / max(high - low) + SIDE / 2
        ImageDraw.Draw(canvas).line(points.ravel().tolist(), 255)
    return np.asarray(canvas)


@cache
def _spline(points: int) -> Float[np.ndarray, "samples knots"]:
    """As a matrix, since fitting each of so many strokes would take long."""
    return demo.through(np.eye(points))


def _hooked(random: np.random.Generator, curve: Float[np.ndarray, "points 2"]) -> Float[np.ndarray, "more 2"]:
    """The pen runs on a little, and curls."""
    heading = np.angle(complex(*(curve[-1] - curve[-2]))) + random.normal(0, 0.4) * np.arange(1, 5)
    path = np.cumsum(random.uniform(0.15, 0.5) * np.exp(1j * heading))
    return np.vstack([curve, curve[-1] + np.column_stack([path.real, path.imag])])


def _word(random: np.random.Generator) -> str:
    alphabet = "0123456789" if random.random() < 0.4 else "abcdefghiklmnoprstuvyABDGST"
    return "".join(random.choice(list(alphabet), random.integers(2, 7)))


def _printed(font: str, text: str) -> UInt8[np.ndarray, "side side"]:
    masks = [np.pad(np.asarray(font_glyph(font, each)), ((0, 0), (2, 2))) for each in text]
    line = Image.fromarray(np.hstack(masks))
    line = line.crop(line.getbbox())
    width, height = (max(side * BOX // max(line.size), 1) for side in line.size)
    canvas = Image.new("L", (SIDE, SIDE))
    canvas.paste(
        line.resize((width, height), Image.Resampling.HAMMING), ((SIDE - width) // 2, (SIDE - height) // 2)
    )
    return np.asarray(canvas)


def _traced(masks: Masks) -> tuple[np.ndarray, np.ndarray]:
    lines = centre_lines(masks >= 0.45 * masks.max((1, 2), keepdims=True))
    nearness = np.round(255 * (1 - distances(lines) / REACH)).astype(np.uint8)
    fields = np.stack([masks, nearness], -1)
    fields[:, [0, -1]] = fields[:, :, [0, -1]] = 0  # the rim stands for everything beyond it
    has_ink = lines.any(2)
    rows = np.where(has_ink, np.arange(SIDE), has_ink.argmax(1)[:, None])
    ends = lines.argmax(2), SIDE - 1 - lines[..., ::-1].argmax(2)
    outlines = [np.stack([rows, np.take_along_axis(columns, rows, 1)], -1) for columns in ends]
    return fields, np.concatenate(outlines, 1).astype(np.uint8)


def centre_lines(shapes: Bool[np.ndarray, "count side side"]) -> Bool[np.ndarray, "count side side"]:
    """Guo and Hall's thinning (1989). What lies on the rim is dropped."""
    side = shapes.shape[-1]
    pixels = np.pad(shapes[:, 1:-1, 1:-1], ((0, 0), (1, 1), (1, 1))).ravel()
    around = (1, 1 - side, -side, -1 - side, -1, side - 1, side, side + 1)  # anticlockwise from the east
    inked, before = np.flatnonzero(pixels), -1
    while len(inked) != before:
        before = len(inked)
        for turn in (0, 4):
            x = [pixels[inked + around[(n + turn) % 8]] for n in range(9)]
            crossings = sum((~x[n] & (x[n + 1] | x[n + 2])).view(np.uint8) for n in (0, 2, 4, 6))
            pairs = [sum((x[n] | x[n + 1]).view(np.uint8) for n in range(first, 8, 2)) for first in (0, 1)]
            fewest = np.minimum(pairs[0], pairs[1])
            spare = (crossings == 1) & (fewest >= 2) & (fewest <= 3) & ~((x[1] | x[2] | ~x[7]) & x[0])
            pixels[inked[spare]] = False
            inked = inked[~spare]
    return pixels.reshape(shapes.shape)


def distances(lines: Bool[np.ndarray, "count side side"]) -> Float[np.ndarray, "count side side"]:
    """To the nearest true pixel, up to `REACH`. Many times faster than SciPy's, one picture at a time."""
    squares = np.ascontiguousarray(~lines.transpose(1, 2, 0)) * np.uint8(REACH**2)
    for _ in range(2):
        source = squares.copy()
        for step in range(1, REACH):
            np.minimum(squares[step:], source[:-step] + step**2, out=squares[step:])
            np.minimum(squares[:-step], source[step:] + step**2, out=squares[:-step])
        squares = squares.swapaxes(0, 1)
    return np.sqrt(squares.transpose(2, 0, 1), dtype=np.float32)
