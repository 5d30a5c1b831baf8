"""People's own photos of numbers: a table with `number`, and with a box unless each picture is a crop."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from common.data import images
from common.data.dataset import Note
from common.data.files import Files
from common.data.own import pictures
from common.data.own.listing import Kind
from common.data.own.tables import Column, Row
from common.errors import UserError
from common.system.parallel import thread_map
from common.system.progress import bar
from svhn.data import boxes
from svhn.data.annotations import Annotation, join

KIND = Kind(
    "number",
    {
        "number": Column(("(house)?number", "label|digits|text"), required=True),
        "box": Column(("box",)),  # as `predict` prints it
        "left": Column(("(b?box)?(left|xmin|x1)", "(b?box)?x")),
        "top": Column(("(b?box)?(top|ymin|y1)", "(b?box)?y")),
        "x0": Column(("x0",)),  # with these, x1 and y1 are the far corner
        "y0": Column(("y0",)),
        "right": Column(("(b?box)?(right|xmax|x2)",)),
        "bottom": Column(("(b?box)?(bottom|ymax|y2)",)),
        "width": Column(("b?boxw(idth)?", "w", "width")),
        "height": Column(("b?boxh(eight)?", "h", "height")),
        "bbox": Column(("bbox|boundingbox|boxes", "xcent(er|re)|cent(er|re)x|cx")),  # conventions differ
    },
    "table of image and number, and no digitStruct.mat (SVHN's format 1)",
)
# Training decodes a photo at every step, so one is stored at no more than twice what these call for.
STORED_PIXELS, STORED_NUMBER_HEIGHT = 1_000_000, 64
SAME_BOX = 0.5  # the overlap from which two copies of a photo have marked the same number


class Number(NamedTuple):
    digits: str
    box: tuple[float, ...] | None  # left, top, right and bottom, in the picture as displayed
    where: str


Photo = pictures.Picture[list[Number]]


def read(files: Files, default_split: str) -> Iterator[tuple[str, Annotation, bytes] | Note]:
    """Each photo's split, annotation and content. A number's one box stands for those of its digits."""
    found, notes = pictures.read(files, KIND, _numbers, default_split)
    yield from notes
    numbers = [number for picture in found for number in picture.label]
    boxless = [number for number in numbers if number.box is None]
    if 0 < len(boxless) < len(numbers):
        raise UserError(f"{boxless[0].where} has no box, though other rows have. Give one in every row.")
    found = _whole_photos(found)
    yield from bar(thread_map(_annotated, found), "Preparing", total=len(found))


def _whole_photos(found: Sequence[Photo]) -> list[Photo]:
    """Joins a photo's parts, each of which would teach that the others' numbers are not there.

    Identical files with boxes in different places are such parts too. If one is trained on, all are.
    """
    versions = defaultdict(list)
    for photo in found:
        versions[photo.content_hash].append(photo)
    joined = {content: _joined(copies) for content, copies in versions.items() if len(copies) > 1}
    firsts = (
        photo for photo in found if photo is versions[photo.content_hash][0] or not joined[photo.content_hash]
    )
    return [joined.get(photo.content_hash) or photo for photo in firsts]


def _joined(copies: Sequence[Photo]) -> Photo | None:
    """None if each copy has all the numbers."""
    numbers: list[Number] = []
    for copy in copies:
        known = np.reshape([number.box for number in numbers], (-1, 4))
        numbers += [
            n for n in copy.label if n.box and (boxes.overlap(np.array(n.box), known) < SAME_BOX).all()
        ]
    if all(len(copy.label) >= len(numbers) for copy in copies):
        return None
    for one, other in combinations(copies, 2):
        if one.name == other.name:
            raise UserError(
                f"{one.name} has some boxes in {one.split} ({one.label[0].where}) and others in "
                f"{other.split} ({other.label[0].where}). Put all of a photo's rows in one split."
            )
    return replace(min(copies, key=lambda copy: copy.split != "train"), label=numbers)


def _numbers(rows: Sequence[Row]) -> list[Number]:
    by_box: dict[tuple[float, ...] | None, Number] = {}
    for row in rows:
        number = Number(row.digits("number"), _box(row), row.where)
        if (first := by_box.setdefault(number.box, number)).digits != number.digits:
            raise row.fault("number", f"contradicts {first.where}", "Keep one, or give each its box")
    return list(by_box.values())


def _box(row: Row) -> tuple[float, ...] | None:
    could_be_thousands = re.compile(r"[1-9]\.\d{3}").fullmatch
    texts = [text for column in KIND.columns for text in row.cells.get(column, ())]
    has_decimal_points = any("." in text and not could_be_thousands(text) for text in texts)

    def pixels(column: str, text: str) -> float:
        if could_be_thousands(text) and not has_decimal_points:
            raise row.fault(column, "could be thousands or a fraction", "Write it like 1234 or 1.2")
        if not re.fullmatch(r"-?\d+(\.\d*|,\d\d?|,\d{4,})?([eE][-+]?\d\d?)?", text):
            raise row.fault(column, "is not a plain number of pixels", "Write it like 1234.5")
        return float(text.replace(",", "."))

    if "box" in row.cells:
        box = [pixels("box", text) for text in row.cells["box"]]
    elif "x0" in row.cells:
        box = [pixels(name, row.text(name)) for name in ("x0", "y0", "left", "top")]
    elif row.cells.keys() & {"left", "top", "right", "bottom"}:
        by_size = not row.cells.keys() & {"right", "bottom"}
        names = ("left", "top", "width", "height") if by_size else ("left", "top", "right", "bottom")
        box = [pixels(name, row.text(name)) for name in names]
        box[2:] = [box[0] + box[2], box[1] + box[3]] if by_size else box[2:]
    elif "bbox" in row.cells:
        raise row.fault("bbox", "could be meant in several ways", "Use left, top, width and height columns")
    else:
        return None
    if len(box) != 4 or min(box[2] - box[0], box[3] - box[1]) <= 1:
        raise UserError(f"{row.where}: the box {box} is empty. Give left, top, right and bottom in pixels.")
    return tuple(box)


def _annotated(picture: Photo) -> tuple[str, Annotation, bytes]:
    content = picture.read()
    found = np.array([number.box or (0, 0, *picture.size) for number in picture.label], float)
    for number, box in zip(picture.label, found, strict=True):
        inside = box.clip(0, np.tile(picture.size, 2))
        if (inside[2:] - inside[:2] < (box[2:] - box[:2]) / 2).any():
            raise UserError(
                f"{number.where}: the box lies outside {picture.name}, which is "
                f"{picture.size[0]}x{picture.size[1]} as displayed. Give the box in those pixels."
            )
    lowest = (found[:, 3] - found[:, 1]).min()
    factor = int(min((np.prod(picture.size) / STORED_PIXELS) ** 0.5, lowest / STORED_NUMBER_HEIGHT))
    if factor > 1:
        size = [side // factor for side in picture.size]
        content = images.encode(
            images.load(content, at_least=min(size)).image.resize(size), "JPEG", quality=95
        )
        found *= np.tile(np.divide(size, picture.size), 2)
    each = zip(picture.label, found.astype(np.float32), strict=True)
    annotations = [Annotation(picture.name, number.digits, box[None]) for number, box in each]
    return picture.split, join(annotations), content
