"""The one picture loader, for training and prediction alike."""

import io
import os
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from common.data import avif, colour
from common.errors import UserError

MAX_PIXELS = 250_000_000
# The formats that pictures come in. Pillow knows more, and would hand PostScript to Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "TIFF", "PPM", "JPEG2000")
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

HEIF_BRANDS = re.compile(rb"....ftyp(he[iv][cxms]|m[is]f1)", re.DOTALL)
DECODER_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    LookupError,
    TypeError,
    struct.error,
)
# Decoders tell a broken file from one that they do not support only by their words.
DAMAGE = re.compile(
    r"(?i)truncat|broken|corrupt|data stream|end of file|enough|out of range|buffer|decoder obj"
    r"|missing dimensions|no more images|only got"
)

Source = str | os.PathLike[str] | bytes | Image.Image | np.ndarray


class Picture(NamedTuple):
    image: Image.Image  # sRGB and upright, with no tags; a large JPEG may be reduced
    full_size: tuple[int, int]  # width and height as displayed, before any reduction


def load(source: Source, at_least: int | None = None, name: str = "", use_profile: bool = True) -> Picture:
    """Reads a path, encoded bytes, a PIL image or a uint8 array as a viewer would show it.

    A JPEG is decoded at a half, a quarter or an eighth of its size if both sides stay `at_least` long.
    """
    if not isinstance(source, str | os.PathLike | bytes | Image.Image | np.ndarray):
        raise UserError(f"Expected a path, a PIL image or a uint8 array, not {type(source).__name__}.")
    name = name or (os.fspath(source) if isinstance(source, str | os.PathLike) else "The picture")
    try:
        if isinstance(source, np.ndarray):
            source = _from_array(source)
        if isinstance(source, Image.Image):
            return _as_displayed(source, source.size, name, use_profile)
        with _file(source) as file:
            return _read(file if file.seekable() else io.BytesIO(file.read()), at_least, name, use_profile)
    except Image.DecompressionBombError as error:
        raise UserError(
            f"{name} has more pixels than Pillow allows. Scale it down or, from Python, "
            "call common.data.images.allow_large_pictures() first."
        ) from error
    except DECODER_ERRORS as error:
        if reason := getattr(error, "strerror", None):
            raise UserError(f"{name} cannot be read: {reason}.") from error
        cause = " ".join(str(error).split()).rstrip(".")
        if DAMAGE.search(cause):
            raise UserError(f"{name} cannot be read: it is damaged ({cause}). Copy it again.") from error
        raise UserError(f"{name} is of an unsupported kind ({cause}). Save it as JPEG or PNG.") from error


def has_more_frames(source: Source) -> bool:
    """Whether `load` leaves out further frames or pages. A phone's previews and depth maps are none."""
    with suppress(UserError, Image.DecompressionBombError, *DECODER_ERRORS):
        if isinstance(source, Image.Image):
            return source.format != "MPO" and getattr(source, "is_animated", False)
        if isinstance(source, np.ndarray):
            return False
        if isinstance(source, bytes) or Path(source).expanduser().is_file():  # a pipe can be read only once
            with _file(source) as file:
                return has_more_frames(_open(file, ""))
    return False


def allow_large_pictures() -> None:
    """Raises Pillow's limit, for the whole process, so that only ours applies. The commands call it."""
    Image.MAX_IMAGE_PIXELS = 2 * MAX_PIXELS  # its AVIF decoder takes half


def encode(pixels: Image.Image | np.ndarray, image_format: str = "PNG", **options: int) -> bytes:
    buffer = io.BytesIO()
    image = Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def _file(source: str | os.PathLike[str] | bytes) -> BinaryIO:
    return io.BytesIO(source) if isinstance(source, bytes) else Path(source).expanduser().open("rb")


def _read(file: BinaryIO, at_least: int | None, name: str, use_profile: bool) -> Picture:
    image = _open(file, name)
    stored_size, box = image.size, None
    if image.format == "AVIF":  # Pillow leaves out its crop
        file.seek(0)
        box = avif.crop_box(file.read(), image.size)
    if at_least:
        image.draft(None, (at_least, at_least))
    return _as_displayed(image, stored_size, name, use_profile, box)


def _open(file: BinaryIO, name: str) -> Any:
    """`Image.open` would need its pixel limit raised, and HEIF registered, for the whole process."""
    start, failure = file.read(16), None
    Image.preinit()
    for image_format in FORMATS:
        if image_format == "HEIF":
            from pillow_heif import HeifImageFile

            opener: Any = HEIF_BRANDS.match(start) and HeifImageFile
        else:
            if image_format not in Image.OPEN:
                Image.init()
            factory, accepts = Image.OPEN.get(image_format, (None, None))
            opener = accepts and accepts(start) and factory
        if opener:
            file.seek(0)
            try:
                return opener(file, "")
            except SyntaxError as error:  # AVIF and HEIF can start alike
                failure = error
    if not start:
        raise UserError(f"{name} is empty.")
    raise failure or UserError(f"{name} is not a picture, or its format is unsupported. Give a JPEG or PNG.")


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


def _as_displayed(
    image: Image.Image, full_size: tuple[int, int], name: str, use_profile: bool, box: avif.Box | None = None
) -> Picture:
    width, height = full_size
    if width * height > MAX_PIXELS:
        raise UserError(f"{name} has more than {MAX_PIXELS // 10**6} megapixels. Scale it down first.")
    if width * height == 0:
        raise UserError(f"{name} has no pixels.")
    if image.mode == "F":
        raise UserError(f"{name} has floating-point pixels, whose range is unknown. Save it with 8 bits.")
    stored_shape = image.size
    image.load()
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    to_srgb = colour.transform(image) if use_profile else None
    if box:
        width, height = stored_shape = box[2] - box[0], box[3] - box[1]
        image = image.transform(stored_shape, Image.Transform.EXTENT, box)  # `crop` has Pillow's limit
    if orientation in TURNS:  # Pillow's `exif_transpose` also rewrites the tags, and fails on an odd one
        image = image.transpose(TURNS[orientation])
    turned = image.size != stored_shape  # Pillow turns a TIFF as it loads, and other formats on request
    if to_srgb:
        image = to_srgb.apply(image if image.mode == "CMYK" else _to_rgb(image).convert(to_srgb.input_mode))
    else:
        image = _to_rgb(image)
    image.info = {}  # or the next reader would apply the orientation and the profile again
    return Picture(image, (height, width) if turned else (width, height))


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
