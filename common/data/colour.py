"""Embedded colour profiles."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

ROUNDING = 2  # levels by which the many profiles that mean sRGB differ


def transform(image: Image.Image) -> ImageCms.ImageCmsTransform | None:
    """To sRGB, from L, RGB or CMYK. None if the profile is missing, unusable or as good as sRGB."""
    profile = image.info.get("icc_profile")
    mode = "CMYK" if image.mode == "CMYK" else "L" if Image.getmodebase(image.mode) == "L" else "RGB"
    return _transform(profile, mode) if isinstance(profile, bytes) else None


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        to_srgb = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:  # viewers, too, ignore one that is broken or meant for other channels
        return None
    colours = (17 * np.indices((16, 16, 16), np.uint8)).reshape(3, 64, 64).transpose(1, 2, 0)
    probe = Image.fromarray(colours).convert(mode)
    change = np.asarray(to_srgb.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return to_srgb if abs(change).max() > ROUNDING else None
