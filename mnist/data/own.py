"""People's own pictures: a folder for each class, or a table with `label`."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import partial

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
from mnist.data.description import shrunk

KIND = Kind(
    "label",
    {"label": Column(("label", "digit|class|target"), required=True)},
    "IDX files, no table of image and label, and no folder of pictures for each class",
    has_class_folders=True,
)
LARGEST_KEPT = 64  # pictures of one size up to this are taken to be a data set that is ready as it is

SHRUNK = [32, 32]  # what other pictures are reduced to, if their labels are words
NULL = "null"  # the label of a picture with no digit

Conform = Callable[[Image.Image], np.ndarray]


class HasWords(Exception):
    """The labels must be read again, as text."""


def read(files: Files, default_split: str, conform: Conform | None, as_text: bool) -> Iterator[Item]:
    """`conform` prepares pictures for a given model. Without it, their labels say whether they are digits."""
    found, notes = pictures.read(files, KIND, partial(_label, as_text), default_split)
    yield from notes
    sizes = {picture.size for picture in found}
    is_ready = len(sizes) <= 1 and all(max(size) <= LARGEST_KEPT for size in sizes)
    if not (is_ready or conform):
        treatment = "each is made grey and 32x32" if as_text else "each digit is framed as in MNIST"
        log.info("The pictures are large or of several sizes, so %s", treatment)
    prepare = conform or (partial(shrunk, shape=SHRUNK) if as_text else framing.canvas)

    def example(picture: pictures.Picture[int | str]) -> Example | Skipped:
        image = images.load(picture.read(), at_least=framing.WORKING_SIDE).image
        pixels = np.asarray(image.convert("L")) if is_ready else prepare(image)
        if prepare is framing.canvas and not (is_ready or as_text or np.ptp(pixels)):
            return Skipped(f"{shown(picture.name)} is blank")
        return Example(
            picture.split, {"image": images.encode(pixels, compress_level=1), "label": picture.label}
        )

    yield from bar(thread_map(example, found), "Preparing", total=len(found))


def _label(as_text: bool, rows: Sequence[Row]) -> int | str:
    label, *others = map(_number_or_word, rows)
    for row, other in zip(rows[1:], others, strict=True):
        if other != label:
            raise row.fault("label", f"contradicts {rows[0].where}", "Keep one")
    if isinstance(label, str) and not as_text:
        raise HasWords
    return str(label) if as_text else label


def _number_or_word(row: Row) -> int | str:
    """What has no letter is meant as a number, and so is a spreadsheet's 1.2E+5."""
    text = row.text("label")
    if any(map(str.isalpha, text)) and not re.fullmatch(r"[\d.,]+[eE][+-]\d+", text):
        return unicodedata.normalize("NFC", text)  # macOS decomposes the names of folders
    if len(row.digits("label")) > 9:
        raise row.fault("label", "is too large", "Number the classes from 0")
    return int(row.digits("label"))
