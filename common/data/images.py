"""The one picture loader, for training and prediction alike."""

import io
import os
import warnings
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from common.errors import UserError

MAX_PIXELS = 250_000_000
# The formats that pictures come in. Pillow knows more, and would hand PostScript to Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "GIF", "BMP", "TIFF", "PPM", "JPEG2000")
SUFFIXES = frozenset(
    f".{suffix}"
    for group in ("jpg jpeg jpe jfif png webp heic heif avif", "gif bmp tif tiff pbm pgm ppm jp2")
    for suffix in group.split()
)

TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Source = str | os.PathLike[str] | bytes | Image.Image | np.ndarray


class Picture(NamedTuple):
    image: Image.Image  # RGB and upright; a large JPEG may be reduced
    full_size: tuple[int, int]  # width and height as displayed, before any reduction


def load(source: Source, at_least: int | None = None, name: str = "") -> Picture:
    """Reads a path, encoded bytes, a PIL image or a uint8 array as a viewer would show it.

    A JPEG is decoded at a half, a quarter or an eighth of its size if both sides stay `at_least` long.
    """
    _set_up_pillow()
    name = name or (os.fspath(source) if isinstance(source, str | os.PathLike) else "The picture")
    if not isinstance(source, str | os.PathLike | bytes | Image.Image | np.ndarray):
        raise UserError(f"Expected a path, a PIL image or a uint8 array, not {type(source).__name__}.")
    try:
        if isinstance(source, np.ndarray):
            source = _from_array(source)
        if isinstance(source, Image.Image):
            return _as_displayed(source, source.size, name)
        file = io.BytesIO(source) if isinstance(source, bytes) else Path(source).expanduser()
        with Image.open(file, formats=FORMATS) as image:
            stored_size = image.size
            if at_least:
                image.draft(None, (at_least, at_least))
            return _as_displayed(image, stored_size, name)
    except Image.DecompressionBombError as error:
        raise _too_large(name) from error
    except UnidentifiedImageError as error:
        raise UserError(f"{name} is empty, damaged or not a picture.") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:  # what decoders raise
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise UserError(f"{name} cannot be read: {cause}.") from error


def encode(pixels: Image.Image | np.ndarray, image_format: str = "PNG", **options: int) -> bytes:
    buffer = io.BytesIO()
    image = Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


@cache
def _set_up_pillow() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()
    if Image.MAX_IMAGE_PIXELS is not None:  # Pillow's own limit would refuse a 200-megapixel phone photo
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def _too_large(name: str) -> UserError:
    return UserError(f"{name} has more than {MAX_PIXELS // 10**6} megapixels. Scale it down first.")


def _from_array(array: np.ndarray) -> Image.Image:
    if array.dtype != np.uint8:
        raise UserError(
            f"A picture given as an array must be uint8 in 0..255, not {array.dtype}. "
            "For floats in 0..1, pass (array * 255).round().astype('uint8')."
        )
    if not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4))):
        raise UserError(
            f"A picture must have the shape (height, width) or (height, width, 1, 3 or 4), not {array.shape}."
        )
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def _as_displayed(image: Image.Image, stored_size: tuple[int, int], name: str) -> Picture:
    width, height = stored_size
    if width * height > MAX_PIXELS:
        raise _too_large(name)
    if width * height == 0:
        raise UserError(f"{name} has no pixels.")
    if image.mode == "F":
        raise UserError(f"{name} has floating-point pixels, whose range is unknown. Save it with 8 bits.")
    stored_shape = image.size
    image.load()
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    if orientation in TURNS:  # Pillow's `exif_transpose` also rewrites the tags, and fails on an odd one
        image = image.transpose(TURNS[orientation])
    turned = image.size != stored_shape  # Pillow turns a TIFF as it loads, and other formats on request
    return Picture(_to_rgb(image), (height, width) if turned else (width, height))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey to 255
        pixels = np.asarray(image)
        is_8_bit = image.mode == "I" and pixels.max() <= 255
        image = Image.fromarray((pixels if is_8_bit else pixels.clip(0, 65535) >> 8).astype(np.uint8))
    if not image.has_transparency_data:
        return image.convert("RGB")
    layer = image.convert("RGBA")
    on_white = Image.alpha_composite(Image.new("RGBA", layer.size, "white"), layer).convert("RGB")
    if np.min(on_white.getextrema()) < 240:
        return on_white
    # White ink on a clear sheet shows only against a dark backdrop.
    return Image.alpha_composite(Image.new("RGBA", layer.size, "black"), layer).convert("RGB")
