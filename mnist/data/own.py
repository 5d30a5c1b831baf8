"""People's own pictures of digits: a folder for each class, or a table with `label`."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from PIL import Image

from common.data import images
from common.data.dataset import Example, Item, Skipped
from common.data.files import Files
from common.data.own import pictures
from common.data.own.listing import Kind
from common.data.own.locating import shown
from common.data.own.tables import Column, Row
from common.system.parallel import thread_map
from common.system.progress import bar, log
from mnist.data import framing

KIND = Kind(
    "label",
    {"label": Column(("label", "digit|class|target"), required=True)},
    "IDX files, no table of image and label, and no folders named 0, 1, 2 and so on",
    has_class_folders=True,
)
LARGEST_KEPT = 64  # pictures of one size up to this are taken to be a data set that is ready as it is

Conform = Callable[[Image.Image], np.ndarray]


def read(files: Files, default_split: str, conform: Conform | None) -> Iterator[Item]:
    """`conform` gives pictures a trained model's size. Without it, they are framed as MNIST's are."""
    found, notes = pictures.read(files, KIND, _label, default_split)
    yield from notes
    sizes = {picture.size for picture in found}
    is_ready = len(sizes) <= 1 and all(max(size) <= LARGEST_KEPT for size in sizes)
    if not (is_ready or conform):
        log.info("The pictures are large or of several sizes, so each digit is framed as in MNIST")

    def example(picture: pictures.Picture[int]) -> Example | Skipped:
        image = images.load(picture.read(), at_least=framing.WORKING_SIDE).image
        pixels = image.convert("L") if is_ready else (conform or framing.normalise)(image)
        if pixels is None:
            return Skipped(f"{shown(picture.name)} is blank")
        return Example(
            picture.split, {"image": images.encode(pixels, compress_level=1), "label": picture.label}
        )

    yield from bar(thread_map(example, found), "Preparing", total=len(found))


def _label(rows: Sequence[Row]) -> int:
    for row in rows:
        if len(row.digits("label")) > 9:
            raise row.fault("label", "is too large", "Number the classes from 0")
        if int(row.digits("label")) != int(rows[0].digits("label")):
            raise row.fault("label", f"contradicts {rows[0].where}", "Keep one")
    return int(rows[0].digits("label"))
