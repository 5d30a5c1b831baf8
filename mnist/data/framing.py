"""The two forms that pictures are brought into: the photo network's square canvas, and MNIST's frame.

MNIST's digits are light on black, scaled to fit 20x20 pixels, and centred by mass in 28x28.
"""

import numpy as np
from jaxtyping import Bool, Float, UInt8
from PIL import Image
from scipy import ndimage

SIDE, BOX = 28, 20
WORKING_SIDE = 512  # a larger JPEG need not be decoded in full

CANVAS = 192  # pixels a side of the photo network's input
VIEW = 64  # of the whole canvas, as its finder sees it
CLOSE_UP = 32  # of what its reader sees
MARGIN = 1.45  # a close-up's side, in digits
NO_DIGIT = 10  # its last class

Framed = UInt8[np.ndarray, "28 28"]


def canvas(image: Image.Image) -> UInt8[np.ndarray, "192 192"]:
    """The picture in grey, scaled to fit, and made square with its median level."""
    grey = _clearest_grey(image)
    if max(grey.size) > 2 * CANVAS:
        grey = _trimmed(grey)
    width, height = (max(round(side * CANVAS / max(grey.size)), 1) for side in grey.size)
    pixels = np.asarray(grey.resize((width, height), Image.Resampling.BILINEAR))
    if width == height:
        return pixels
    square = np.full((CANVAS, CANVAS), np.median(pixels[::4, ::4]), np.uint8)
    top, left = (CANVAS - height) // 2, (CANVAS - width) // 2
    square[top : top + height, left : left + width] = pixels
    return square


def already_framed(image: Image.Image) -> Framed | None:
    """The picture's own pixels, made light on dark, if it is framed as MNIST's are."""
    if image.size != (SIDE, SIDE):
        return None
    pixels = np.asarray(image.convert("L"))
    return next(filter(is_framed, (pixels, 255 - pixels)), None)


def is_framed(picture: UInt8[np.ndarray, "height width"]) -> bool:
    if picture.shape != (SIDE, SIDE) or picture.max() < 200:
        return False
    size = max(picture[_bounds(picture > 0)].shape)
    off_centre = np.abs(np.array(ndimage.center_of_mass(picture)) - SIDE // 2).max()
    return bool(BOX - 6 <= size <= BOX and off_centre <= 1)


def frame(ink: Float[np.ndarray, "height width"]) -> Framed:
    """Scales and centres ink, given from 0 to 1, as MNIST's makers did."""
    ink = ink[_bounds(ink > 0.25)]
    height, width = (max(round(side * BOX / max(ink.shape)), 1) for side in ink.shape)
    resized = Image.fromarray(ink.astype(np.float32)).resize((width, height), Image.Resampling.HAMMING)
    small = np.asarray(resized)
    top, left = np.round(SIDE // 2 - np.array(ndimage.center_of_mass(small))).astype(int).tolist()
    top, left = min(max(top, 0), SIDE - height), min(max(left, 0), SIDE - width)
    framed = np.zeros((SIDE, SIDE), np.uint8)
    framed[top : top + height, left : left + width] = np.round(255 * small / small.max())
    return framed


def _clearest_grey(image: Image.Image) -> Image.Image:
    """Luminance, unless one colour shows far more, as with red ink on green."""
    grey = image.convert("L")
    if image.mode != "RGB" or (contrast := _contrast(grey)) >= 128:
        return grey
    colour = max(image.split(), key=_contrast)
    return colour if _contrast(colour) > 2 * contrast else grey


def _contrast(plane: Image.Image) -> int:
    return int(np.ptp(np.asarray(plane)))


def _trimmed(grey: Image.Image) -> Image.Image:
    """Without most of a plain margin, so that a small digit on a large canvas survives reduction."""
    backdrop = int(np.asarray(grey.crop((0, 0, 1, 1))).item())
    left, top, right, bottom = grey.point(lambda level: abs(level - backdrop) > 4).getbbox() or (
        0,
        0,
        *grey.size,
    )
    margin = max(right - left, bottom - top, 32)
    corner = max(left - margin, 0), max(top - margin, 0)
    return grey.crop((*corner, min(right + margin, grey.width), min(bottom + margin, grey.height)))


def _bounds(mask: Bool[np.ndarray, "height width"]) -> tuple[slice, ...]:
    return ndimage.find_objects(mask.view(np.uint8))[0]
