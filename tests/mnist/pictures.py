"""People's pictures, made from framed digits by other means than the training scenes are."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from common.data import images

Random = np.random.Generator
# The two patterns of morphological thinning: 1 must be ink, and -1 must be paper.
EDGES = np.array([[[-1, -1, -1], [0, 1, 0], [1, 1, 1]], [[0, -1, -1], [1, 1, -1], [0, 1, 0]]])


def enlarge(digit: np.ndarray, side: int) -> np.ndarray:
    return np.asarray(Image.fromarray(digit).resize((side, side), Image.Resampling.BICUBIC)) / 255


def redraw(digit: np.ndarray, side: int, pen: float) -> np.ndarray:
    """The digit's centre line, drawn `pen` pixels wide."""
    line = ndimage.gaussian_filter(enlarge(digit, 112), 1.5) > 0.35
    for _ in range(12):
        for pattern in (np.rot90(edge, turns) for turns in range(4) for edge in EDGES):
            line &= ~ndimage.binary_hit_or_miss(line, pattern == 1, pattern == -1)
    for _ in range(5):  # thinning leaves short spurs
        line &= ndimage.convolve(line.astype(int), np.ones((3, 3), int)) > 2
    canvas = Image.new("L", (side, side))
    for start in np.argwhere(line):
        for step in np.argwhere(line[start[0] : start[0] + 2, max(start[1] - 1, 0) : start[1] + 2]) - (0, 1):
            ends = np.array([start, start + step])[:, ::-1] * side / 112
            ImageDraw.Draw(canvas).line(ends.ravel().tolist(), 255)
    return np.clip(pen / 2 + 0.5 - ndimage.distance_transform_edt(np.asarray(canvas) == 0), 0, 1)


def place(ink: np.ndarray, shape: tuple[int, int], random: Random, margin: int = 0) -> np.ndarray:
    top, left = random.integers(margin, np.subtract(shape, ink.shape) - margin + 1)
    sheet = np.zeros(shape, np.float32)
    sheet[top : top + len(ink), left : left + len(ink)] = ink
    return sheet


def to_bytes(pixels: np.ndarray, image_format: str = "PNG", **options: int) -> bytes:
    return images.encode(np.uint8(np.round(255 * pixels.clip(0, 1))), image_format, **options)


def scan(digit: np.ndarray, random: Random) -> bytes:
    return to_bytes(1 - place(enlarge(digit, random.integers(28, 200)), (240, 320), random))


def cropped(digit: np.ndarray, random: Random) -> bytes:
    ink = enlarge(digit, random.integers(40, 200))
    return to_bytes(1 - ink[ndimage.find_objects((ink > 0.3).astype(int))[0]])


def fine_pen(digit: np.ndarray, random: Random) -> bytes:
    ink = place(redraw(digit, random.integers(400, 900), pen=3), (1200, 1600), random)
    return to_bytes(1 - ink, compress_level=1)


def transparent(digit: np.ndarray, random: Random) -> bytes:
    alpha = place(redraw(digit, 200, pen=random.uniform(4, 16)), (280, 280), random)
    return to_bytes(np.dstack([np.full((280, 280, 3), random.integers(2)), alpha]))  # black or white ink


def form(digit: np.ndarray, random: Random) -> bytes:
    """On a black line across the picture, or in a black box, neither of which the digit touches."""
    sheet, margin = np.pad(enlarge(digit, 140), 30), random.integers(0, 25)
    if random.integers(2):
        sheet[-margin - 3 : -margin - 1] = 1
    else:
        box = sheet[margin : 200 - margin, margin : 200 - margin]
        box[:2] = box[-2:] = box[:, :2] = box[:, -2:] = 1
    return to_bytes(1 - sheet)


def photo(digit: np.ndarray, random: Random, scene: str = "") -> bytes:
    """Pen on paper with specks, under uneven light with a shadow's edge, blurred, noisy and compressed."""
    shape = (600, 800)
    rows, columns = np.indices(shape, np.float32) / 800 - np.float32([0.375, 0.5])[:, None, None]

    def slope() -> np.ndarray:
        angle = random.uniform(0, 2 * np.pi)
        return np.float32(np.cos(angle)) * rows + np.float32(np.sin(angle)) * columns

    ink = np.zeros(shape, np.float32)
    if digit.any():
        ink = place(redraw(digit, random.integers(150, 420), random.uniform(3, 9)), shape, random, margin=70)
    for row, column in random.integers(0, shape, (4, 2)):
        ink[row : row + 2, column : column + 2] = 0.7
    pen = np.float32(random.choice([(0.1, 0.1, 0.1), (0.15, 0.2, 0.6), (0.7, 0.15, 0.15), (0.5, 0.5, 0.5)]))
    paper, turned = np.ones(shape, np.float32), rows + np.float32(random.uniform(-0.06, 0.06)) * columns
    if scene == "ruled":
        paper[turned % 0.11 < 0.003] = 0.75
    if scene == "table":
        paper[(np.abs(turned) > 0.32) | (np.abs(columns) > 0.43)] = 0.25
    if scene == "blackboard":
        paper, pen = paper * 0.2, np.float32([4.5] * 3)
    light = (0.7 + 0.4 * slope()) * (1 - 0.35 * np.clip(40 * (slope() - random.uniform(0, 0.3)), 0, 1))
    colour = (light * paper)[..., None] * (1 - ink[..., None] * (1 - pen))
    noise = 0.02 * random.standard_normal((*shape, 1), np.float32)
    return to_bytes(ndimage.gaussian_filter(colour, (0.8, 0.8, 0)) + noise, "JPEG", quality=80)


KINDS: dict[str, Callable[[np.ndarray, Random], bytes]] = {
    "untouched": lambda digit, _: images.encode(digit),
    "scan": scan,
    "cropped": cropped,
    "fine_pen": fine_pen,
    "transparent": transparent,
    "form": form,
    "photo": photo,
    **{f"photo_{scene}": partial(photo, scene=scene) for scene in ("table", "ruled", "blackboard")},
    "photo_blank": lambda digit, random: photo(0 * digit, random),
}
