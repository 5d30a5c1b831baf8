"""Digits drawn by a wobbly pen, for trying the code with no download."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image, ImageDraw
from scipy.interpolate import make_interp_spline

from mnist.data import framing
from mnist.data.idx import Labelled

VERSION = 1  # raise it when the drawings change, so that caches are rebuilt
SIZES = {"train": 2400, "test": 400}
CANVAS = 96
# Ways to write each digit. A stroke is a smooth curve through points "xy" on a grid of 0 to 9, y downwards.
STYLES = (
    ("50 22 15 38 59 78 84 71 50",),
    ("50 59", "32 50, 50 59", "32 50, 50 59, 39 79"),
    ("22 40 71 73 46 29, 29 89", "22 50 73 57 29 17 47 89"),
    ("21 50 72 44, 44 76 68 49 28", "20 70, 70 44, 44 76 59 28"),
    ("30 15, 15 85, 60 69", "60 16, 16 86, 60 69"),
    ("80 30, 30 24, 24 54 76 59 28",),
    ("70 42 26 49 78 76 55 27",),
    ("10 80, 80 49", "10 80, 80 49, 35 85"),
    ("71 50 22 54 77 59 27 54 71",),
    ("71 40 22 34 72, 71 69", "72 50 22 34 73, 72 76 59 28"),
)


def parts() -> dict[str, Labelled]:
    return {name: digits(count, seed) for seed, (name, count) in enumerate(SIZES.items())}


def digits(count: int, seed: int) -> Labelled:
    random = np.random.default_rng(seed)
    labels = np.arange(count, dtype=np.int32) % len(STYLES)
    return np.stack([framing.frame(draw(label, random) / 255) for label in labels.tolist()]), labels


def draw(
    digit: int, random: np.random.Generator, size: int = CANVAS, pen: float | None = None
) -> UInt8[np.ndarray, "size size"]:
    """Light on dark. `pen` is the stroke's width as a share of the digit's height."""
    pen = pen or random.uniform(0.08, 0.2)
    slant = np.diag([random.uniform(0.7, 1.15), 1]) + random.normal(0, [[0, 0.07], [0.2, 0]])
    wobble = random.normal(0, 0.4, (10, 10, 2))  # of each grid point, so that strokes still meet
    unit = size / 16
    canvas = Image.new("L", (size, size))
    for points in strokes(str(random.choice(STYLES[digit])), wobble):
        curve = through((points - 4.5) @ slant * unit + size / 2)
        ImageDraw.Draw(canvas).line(curve.ravel().tolist(), 255, max(round(9 * unit * pen), 1), "curve")
    return np.asarray(canvas)


def strokes(style: str, wobble: Float[np.ndarray, "10 10 2"]) -> Iterator[Float[np.ndarray, "points 2"]]:
    for stroke in style.split(","):
        x, y = np.array([list(map(int, point)) for point in stroke.split()]).T
        yield np.column_stack([x, y]) + wobble[x, y]


def through(points: Float[np.ndarray, "points axes"]) -> Float[np.ndarray, "samples axes"]:
    spline = make_interp_spline(np.linspace(0, 1, len(points)), points, k=min(len(points) - 1, 2))
    return spline(np.linspace(0, 1, 4 * len(points)))
