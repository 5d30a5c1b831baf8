"""How many edited copies are recognised, and how many different photos are taken for copies.

python -m benchmarks.copies FOLDER_OF_DIFFERENT_PHOTOS
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from common.data import images
from common.data.own import copies

EDITED = 200


def crop(photo: Image.Image, *shares: float) -> Image.Image:
    return ImageOps.crop(photo, tuple(round(s * n) for s, n in zip(shares, photo.size * 2, strict=True)))


EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "half the size": lambda photo: photo.reduce(2),
    "5% brighter": lambda photo: ImageEnhance.Brightness(photo).enhance(1.05),
    "15% brighter": lambda photo: ImageEnhance.Brightness(photo).enhance(1.15),
    "15% darker": lambda photo: ImageEnhance.Brightness(photo).enhance(0.85),
    "15% more contrast": lambda photo: ImageEnhance.Contrast(photo).enhance(1.15),
    "mirrored": ImageOps.mirror,
    "2% off each side": lambda photo: crop(photo, *[0.02] * 4),
    "4% off each side": lambda photo: crop(photo, *[0.04] * 4),
    "4% off one side": lambda photo: crop(photo, 0.04, 0, 0, 0),
    "brighter, mirrored and cropped": lambda photo: EDITS["5% brighter"](
        ImageOps.mirror(EDITS["2% off each side"](photo))
    ),
}


def thumbnail(source: images.Source) -> np.ndarray:
    return copies.thumbnail(images.load(source, 8 * copies.SIDE).image)


def main() -> None:
    paths = sorted(Path(sys.argv[1]).rglob("*.jpg"))
    originals = np.stack(list(map(thumbnail, paths)))
    groups = copies.groups(originals)
    merged = [
        [paths[n].name for n in np.flatnonzero(groups == g)] for g in np.flatnonzero(np.bincount(groups) > 1)
    ]
    print(json.dumps({"photos": len(paths), "merged": merged}))
    rows = np.random.default_rng(0).choice(len(paths), EDITED, replace=False)
    for name, edit in EDITS.items():
        edited = [
            thumbnail(images.encode(edit(images.load(paths[n]).image), "JPEG", quality=85)) for n in rows
        ]
        groups = copies.groups(np.concatenate([originals, edited]))
        print(
            json.dumps({"edit": name, "of": EDITED, "found": int((groups[rows] == groups[-EDITED:]).sum())}),
            flush=True,
        )


if __name__ == "__main__":
    main()
