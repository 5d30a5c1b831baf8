"""Characters as masks: from the fonts that matplotlib ships, or drawn as strokes."""

import functools
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw
from scipy.interpolate import CubicSpline

from common.data.fonts import FONTS, HEIGHT, ROWS, TOP, font_glyph, trim_sides

# Shapes that signs have and those fonts lack, such as a bare 1, an open 4 or a flat-topped 3. A digit
# has variants; a variant is smooth strokes apart by "|"; a stroke is points xy on a grid from 0 to 8.
_STROKES = {
    "0": ["40 11 04 17 48 77 84 71 40", "40 10 02 04 06 18 48 78 86 84 82 70 40"],
    "1": ["40 48", "40 48", "22 40|40 48", "12 40|40 48|18 78"],
    "2": ["02 21 40 71 73 45 08|08 88", "12 20 50 82 54 16 08|08 88", "11 40 72 55 18|18 88"],
    "3": ["01 40 72 34|34 75 77 48 07", "00 80|80 33|33 74 86 48 07"],
    "4": ["60 06|06 86|60 68", "30 06|06 86|63 68", "00 05|05 85|60 68"],
    "5": ["70 10|10 14|14 43 85 77 48 07", "80 20|20 13|13 54 76 48 08"],
    "6": ["71 40 12 05 17 48 86 64 34 05", "60 23 06|06 28 68 86 64 24 06"],
    "7": ["00 80|80 28", "00 80|80 44 38", "01 00|00 80|80 38"],
    "8": ["44 12 40 72 44|44 06 28 68 86 44", "44 12 20 60 72 44 15 07 48 87 75 44"],
    "9": ["17 48 76 83 71 40 02 24 54 83", "28 65 82|82 60 20 02 24 64 82"],
}


def stroke_glyph(rng: np.random.Generator, digit: str, width: float, pen: int) -> Image.Image:
    mask = Image.new("L", (2 * HEIGHT, ROWS))
    draw = ImageDraw.Draw(mask)
    # One shift for each grid point, so that strokes which meet still do.
    wobble = rng.normal(0, 0.15, (9, 9, 2))
    scale = np.array([width, HEIGHT - pen]) / 8
    for stroke in rng.choice(_STROKES[digit]).split("|"):
        grid = np.array([[int(x), int(y)] for x, y in stroke.split()])
        points = (grid + wobble[grid[:, 0], grid[:, 1]]) * scale + TOP + pen / 2
        curve = CubicSpline(np.linspace(0, 1, len(points)), points)(np.linspace(0, 1, 4 * len(points)))
        draw.line(curve.ravel().tolist(), 255, pen, joint="curve")
    return trim_sides(mask)


def random_typeface(rng: np.random.Generator) -> Callable[[str], Image.Image]:
    """A function from a digit to its mask."""
    if rng.random() < 0.6:
        return functools.partial(font_glyph, rng.choice(FONTS))
    return functools.partial(
        stroke_glyph, rng, width=rng.uniform(0.4, 0.65) * HEIGHT, pen=int(rng.integers(4, 11))
    )


def random_word(rng: np.random.Generator) -> Image.Image:
    """Letters that cannot be taken for a number."""
    plain, digit_like = "ACEFHKMNPRTUVWXYacdefhkmnprtuvwxy", "BDGILOSZbgilos"
    letters = [rng.choice(list(plain)), *rng.choice(list(plain + digit_like), rng.integers(0, 7))]
    word = "".join(rng.permutation(letters))
    font = rng.choice(FONTS)
    masks = [font_glyph(font, letter) for letter in (word.upper() if rng.random() < 0.5 else word)]
    return Image.fromarray(np.hstack([np.pad(np.asarray(mask), ((0, 0), (3, 3))) for mask in masks]))
