"""Making a person's picture of one digit look like MNIST.

MNIST's digits are light on black, scaled to fit 20x20 pixels, with their centre of mass in the middle of
28x28. A photo first needs its ink told from its paper, and a fine pen needs thickening.
"""

from itertools import product

import numpy as np
from jaxtyping import Bool, Float, UInt8
from PIL import Image, ImageOps
from scipy import ndimage

SIDE = 28
BOX = 20
WORKING_SIDE = 512  # larger pictures are reduced to this
# The widths that a stroke may have, as shares of the picture's longer side.
WINDOWS = (0.025, 0.06, 0.16, 0.4)
SMALLEST_DIGIT = 0.02  # in the same terms; anything smaller is a speck
FAINTEST_INK = 0.08  # contrast against the paper
NOISE_MULTIPLE = 5  # by how much ink stands out from the paper's grain
THINNEST_STROKE = 0.1  # as a share of the digit's size; MNIST's are typically 0.13

Plane = Float[np.ndarray, "_height _width"]
Framed = UInt8[np.ndarray, "28 28"]


def normalise(image: Image.Image) -> Framed | None:
    """None if the picture is blank. One that is already framed as MNIST keeps its pixels."""
    pixels = np.asarray(image.convert("L"))
    for candidate in (pixels, 255 - pixels):
        if is_framed(candidate):
            return candidate
    grey = _trimmed(_clearest_grey(image))
    grey.thumbnail((WORKING_SIDE, WORKING_SIDE), Image.Resampling.BOX)
    ink = _find_ink(np.asarray(grey, np.float32) / 255)
    if ink is None:
        return None
    digit = _without_clutter(ink)
    return frame(_thicken(digit)) if max(digit.shape) > SMALLEST_DIGIT * max(ink.shape) else None


def is_framed(picture: UInt8[np.ndarray, "height width"]) -> bool:
    if picture.shape != (SIDE, SIDE) or picture.max() < 200:
        return False
    size = max(picture[_bounds(picture > 0)].shape)
    off_centre = np.abs(np.subtract(ndimage.center_of_mass(picture), SIDE // 2)).max()
    return bool(BOX - 6 <= size <= BOX and off_centre <= 1)


def frame(ink: Plane) -> Framed:
    """Scales and centres ink, given from 0 to 1, as MNIST's makers did."""
    ink = ink[_bounds(ink > 0.25)]
    height, width = (max(round(side * BOX / max(ink.shape)), 1) for side in ink.shape)
    resized = Image.fromarray(ink.astype(np.float32)).resize((width, height), Image.Resampling.HAMMING)
    small = np.asarray(resized)
    corner = np.round(SIDE // 2 - np.array(ndimage.center_of_mass(small))).astype(int)
    top, left = np.clip(corner, 0, (SIDE - height, SIDE - width))
    framed = np.zeros((SIDE, SIDE), np.uint8)
    framed[top : top + height, left : left + width] = np.round(255 * small / small.max())
    return framed


def _clearest_grey(image: Image.Image) -> Image.Image:
    """Luminance, unless one colour shows far more. With no grain to hide it, the faintest ink counts."""
    planes = [image.convert("L"), *image.convert("RGB").split()]
    grey = planes[np.argmax([np.ptp(plane.getextrema()) for plane in planes] * np.array([2, 1, 1, 1]))]
    is_plain = max(grey.histogram()) > 0.6 * grey.width * grey.height
    return ImageOps.autocontrast(grey) if is_plain else grey


def _trimmed(grey: Image.Image) -> Image.Image:
    """Without most of a plain margin, so that a small digit on a large canvas survives reduction."""
    backdrop = int(np.asarray(grey.crop((0, 0, 1, 1))).item())
    left, top, right, bottom = grey.point(lambda level: abs(level - backdrop) > 4).getbbox() or (0, 0, 0, 0)
    margin = max(right - left, bottom - top, 400) // 2
    return grey.crop(
        (
            max(left - margin, 0),
            max(top - margin, 0),
            min(right + margin, grey.width),
            min(bottom + margin, grey.height),
        )
    )


def _find_ink(grey: Plane) -> Plane | None:
    """How much ink each pixel holds, from 0 to 1, whatever its colour and however the light falls."""
    if min(grey.shape) > 100:  # against grain, where the picture has pixels to spare
        grey = ndimage.gaussian_filter(grey, 0.8)
    edges = _edges(grey)
    edges -= min(NOISE_MULTIPLE * np.quantile(edges, 0.25), edges.max() / 2)
    dark_ink, window = max(product((True, False), WINDOWS), key=lambda pair: _evidence(grey, edges, *pair))
    window = min(2 * window + 4 / max(grey.shape), WINDOWS[-1])  # some parts of a stroke are wider
    paper = _bare_paper(grey, dark_ink, window)
    wiped = np.abs(paper - grey)
    if _rim(wiped).max() > max(0.8 * wiped.max(), 3 * FAINTEST_INK):  # the digit itself touches the rim
        paper = _bare_paper(grey, dark_ink, window, cropped=True)
    # Dark ink takes a share of the light that falls on it.
    contrast = (paper - grey) / np.maximum(paper, 0.4) if dark_ink else grey - paper
    # Paper is the fainter part even of a tightly cropped picture.
    low, level = np.quantile(contrast, [0.05, 0.2])
    contrast, grain = contrast - level, (level - low) / 0.8  # the two quantiles are 0.8 deviations apart
    peak = contrast.max()
    if peak < min(FAINTEST_INK + NOISE_MULTIPLE * grain, 0.5):
        return None
    typical = np.median(contrast[contrast > 0.6 * peak])
    # What reaches the picture's rim and is fainter than the ink is the paper's ruling.
    rim = np.quantile(_rim(contrast), 0.998)
    ruling = rim if rim < 0.8 * typical else 0
    floor = np.clip(max(FAINTEST_INK, 3 * grain, ruling), 0.15 * typical, 0.7 * typical)
    return np.clip((contrast - floor) / (0.9 * typical - floor), 0, 1)


def _bare_paper(grey: Plane, dark_ink: bool, window: float, cropped: bool = False) -> Plane:
    """The picture with all strokes narrower than `window` wiped out. Shadows and the sheet's edges stay.

    What lies along the rim goes on beyond it, as a table does, unless the digit is tightly `cropped`.
    """
    reach = int(window * max(grey.shape) / 2) + 1
    wipe, clean = (ndimage.grey_closing, grey.max()) if dark_ink else (ndimage.grey_opening, grey.min())
    padded = np.pad(grey, reach, constant_values=clean) if cropped else np.pad(grey, reach, "edge")
    return wipe(padded, 2 * reach + 1, mode="nearest")[reach:-reach, reach:-reach]


def _evidence(grey: Plane, edges: Plane, dark_ink: bool, window: float) -> float:
    """That the digit has this colour and stroke: wiping makes sharp edges vanish, not merely move."""
    nearby = int(window * max(grey.shape) / 2) + 3
    vanished = edges - ndimage.maximum_filter(_edges(_bare_paper(grey, dark_ink, window)), nearby)
    # The high power favours ink over ruling, and the handicap makes the narrowest sufficient window win.
    return float(np.square(vanished.clip(0) ** 2).sum()) / window**0.3


def _edges(plane: Plane) -> Plane:
    return np.abs(np.diff(plane, axis=0, prepend=plane[:1])) + np.abs(np.diff(plane, prepend=plane[:, :1]))


def _without_clutter(ink: Plane) -> Plane:
    """Keeps the heaviest stroke and the strokes near it, such as the loose bar of a 5, and crops to them."""
    pieces, count = ndimage.label(ink > 0.2, np.ones((3, 3)))
    masses = ndimage.sum_labels(ink, pieces, np.arange(1, count + 1))
    order = np.argsort(-masses)
    boxes = ndimage.find_objects(pieces)
    ruling = _ruling([pieces[boxes[index]] == index + 1 for index in order[:20]], len(ink))
    order = order[:20][~ruling]
    heaviest = masses[order[0]]
    order = order[masses[order] > 0.02 * heaviest]
    corners = np.array([[(side.start, side.stop) for side in boxes[index]] for index in order])
    starts, stops = corners[..., 0], corners[..., 1]
    kept = np.arange(len(order)) == 0
    for _ in order:  # each kept piece may bring the next within reach
        start, stop = starts[kept].min(0), stops[kept].max(0)
        gaps = np.maximum(starts - stop, start - stops).max(1)
        kept = gaps <= np.where(masses[order] > 0.15 * heaviest, 0.6, 0.15) * (stop - start).max()
    digit = ndimage.binary_dilation(np.isin(pieces, order[kept] + 1), np.ones((3, 3)))  # with its soft edge
    return (ink * digit)[_bounds(digit)]


def _ruling(pieces: list[Bool[np.ndarray, "rows columns"]], height: int) -> Bool[np.ndarray, " pieces"]:
    """Which pieces are a form's lines or boxes: they hug their own bounds, and are longer than the digit."""
    sizes = np.array([mask.shape for mask in pieces])
    lengths, straight = sizes.max(1), np.zeros(len(pieces), bool)
    for index, mask in enumerate(pieces):
        band = lengths[index] // 10 + 1
        may_be_a_one = mask.shape[1] < mask.shape[0] / 2 and mask.shape[0] < 0.9 * height
        straight[index] = mask[band:-band, band:-band].sum() < 0.03 * mask.sum() and not may_be_a_one
    # A box may fit the digit closely, but a line that short could be the bar of a 5.
    ratios = lengths[~straight].max(initial=0) / lengths
    largest_digit = np.where(sizes.min(1) > lengths / 2, 0.9, 0.6)
    return straight & (ratios > 0.1) & (ratios < largest_digit)


def _thicken(ink: Plane) -> Plane:
    size = max(ink.shape)
    if size < 4 * BOX:  # so that a stroke can grow by a fraction of a pixel
        ink = ndimage.zoom(ink, -(-4 * BOX // size), order=1, mode="grid-constant", grid_mode=True)
        ink, size = ink / ink.max(), max(ink.shape)
    stroke = np.pad(ink > 0.3, size // 10 + 1)
    outline = np.hypot(*np.gradient(ndimage.gaussian_filter(stroke.astype(np.float32), 0.7))).sum()
    growth = (THINNEST_STROKE * size - 2 * stroke.sum() / outline) / 2
    if growth <= 0:
        return ink
    return np.clip(growth + 1 - ndimage.distance_transform_edt(~stroke), 0, 1)


def _rim(plane: Plane) -> Float[np.ndarray, " pixels"]:
    return np.concatenate([plane[0], plane[-1], plane[:, 0], plane[:, -1]])


def _bounds(mask: Bool[np.ndarray, "height width"]) -> tuple[slice, slice]:
    return ndimage.find_objects(mask.astype(np.uint8))[0]
