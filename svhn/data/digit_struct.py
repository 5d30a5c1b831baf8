"""Reads `digitStruct.mat`, the MATLAB 7.3 file that holds SVHN's numbers and boxes.

Every value is an HDF5 object of its own, and `extra` has four million. Most of the time of h5py's
`Dataset` would go into wrapping them, so they are read through its low-level interface.
"""

import io
from pathlib import Path

import h5py
import numpy as np
from h5py import h5d, h5r, h5s, h5t

from common.errors import UserError
from common.system.progress import bar
from svhn.data.annotations import Annotation

_FIELDS = (b"left", b"top", b"width", b"height", b"label")


def read_digit_struct(path: Path, content: bytes | None = None) -> list[Annotation]:
    """Every entry of the file, in its order. `content` stands for a file that is inside an archive."""
    try:
        with h5py.File(path if content is None else io.BytesIO(content)) as file:
            entries = list(zip(file["digitStruct/name"][:, 0], file["digitStruct/bbox"][:, 0], strict=True))
            shown = bar(entries, f"Reading {path.parent.name}/{path.name}")
            return [_annotation(file.id, *entry) for entry in shown]
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, AttributeError) as error:
        raise UserError(
            f"{path} is not SVHN's annotation file in MATLAB 7.3 format ({error}); fetch or unpack it again."
        ) from error


def _annotation(file: h5py.h5f.FileID, characters: h5py.Reference, bbox: h5py.Reference) -> Annotation:
    name = "".join(chr(int(code)) for code in _values(file, h5r.dereference(characters, file)))
    group = h5r.dereference(bbox, file)
    *sides, labels = table = [_values(file, h5d.open(group, field)) for field in _FIELDS]
    if not all(label in range(11) for label in labels) or len(set(map(len, table))) > 1:
        raise ValueError(f"{name} has the labels {labels} and the boxes {sides}")
    boxes = np.array(sides, np.float32).T.copy()
    boxes[:, 2:] += boxes[:, :2]
    # The digit 0 is stored as 10.
    return Annotation(name, "".join(str(int(label) % 10) for label in labels), boxes)


def _values(file: h5py.h5f.FileID, dataset: h5d.DatasetID) -> list[float]:
    """A one-digit entry holds its values, where a longer one holds references to them."""
    space = dataset.get_space()
    if dataset.get_type().get_class() != h5t.REFERENCE:
        values = np.empty(space.get_simple_extent_npoints())
        dataset.read(h5s.ALL, h5s.ALL, values, h5t.NATIVE_DOUBLE)
        return values.tolist()
    references = np.empty(space.get_simple_extent_npoints(), h5py.ref_dtype)
    dataset.read(h5s.ALL, h5s.ALL, references)
    values, single = np.empty((len(references), 1)), h5s.create_simple((1,))
    for reference, value in zip(references, values, strict=True):
        h5r.dereference(reference, file).read(single, h5s.ALL, value, h5t.NATIVE_DOUBLE)
    return values.ravel().tolist()
