"""Reads `digitStruct.mat`, the MATLAB 7.3 file that holds SVHN's numbers and boxes."""

import io
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from jaxtyping import Float

from common.errors import UserError
from common.system.progress import bar
from svhn.data import hdf5

_FIELDS = ["left", "top", "width", "height", "label"]
_ENTRIES_AT_ONCE = 4096

# The file names of some entries, and for each a row of _FIELDS per digit.
_Entries = tuple[list[str], list[Float[np.ndarray, "digits 5"]]]


class Annotation(NamedTuple):
    name: str
    number: str
    digit_boxes: Float[np.ndarray, "digits 4"]  # left, top, right, bottom; may pass the photo's edge


def read_digit_struct(path: Path, content: bytes | None = None) -> list[Annotation]:
    """Every entry of the file, in its order. `content` stands for a file that is inside an archive."""
    annotations: list[Annotation] = []
    try:
        with h5py.File(path if content is None else io.BytesIO(content)) as file:
            raw = np.memmap(path, np.uint8, "r") if content is None else np.frombuffer(content, np.uint8)
            reader = hdf5.ObjectReader(raw, file.userblock_size)
            references = [_addresses(file[f"digitStruct/{column}"]) for column in ("name", "bbox")]
            total = len(file["digitStruct/name"])
            with bar(None, f"Reading {path.parent.name}/{path.name}", total=total) as progress:
                for start in range(0, total, _ENTRIES_AT_ONCE):
                    rows = slice(start, start + _ENTRIES_AT_ONCE)
                    try:
                        names, tables = _read_in_bulk(reader, *(column[rows] for column in references))
                    except hdf5.UnusualLayout:
                        names, tables = _read_one_by_one(file, rows)
                    annotations += map(_annotation, names, tables)
                    progress.update(len(names))
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise UserError(
            f"{path} is not SVHN's annotation file in MATLAB 7.3 format ({error}); fetch or unpack it again."
        ) from error
    return annotations


def _annotation(name: str, table: Float[np.ndarray, "digits 5"]) -> Annotation:
    labels = table[:, 4].tolist()
    if not all(label in range(11) for label in labels):
        raise ValueError(f"{name} has the labels {labels}")
    boxes = table[:, :4].astype(np.float32)
    boxes[:, 2:] += boxes[:, :2]
    # The digit 0 is stored as 10.
    return Annotation(name, "".join(str(int(label) % 10) for label in labels), boxes)


def _read_in_bulk(reader: hdf5.ObjectReader, names: hdf5.Addresses, groups: hdf5.Addresses) -> _Entries:
    if not reader.has_type(names, hdf5.UINT16).all():
        raise hdf5.UnusualLayout
    characters, name_lengths = reader.values(names, "<u2")
    columns, lengths = zip(*(_field(reader, field) for field in reader.members(groups, _FIELDS)), strict=True)
    if np.ptp(lengths, axis=0).any():
        raise ValueError("an entry has more values in one field than in another")
    return (
        [name.tobytes().decode("utf-16-le") for name in np.split(characters, np.cumsum(name_lengths)[:-1])],
        np.split(np.stack(columns, axis=1), np.cumsum(lengths[0])[:-1]),
    )


def _addresses(references: h5py.Dataset) -> hdf5.Addresses:
    addresses = np.empty(references.shape, "<i8")
    references.id.read(h5py.h5s.ALL, h5py.h5s.ALL, addresses, mtype=h5py.h5t.STD_REF_OBJ)
    return addresses[:, 0]


def _field(reader: hdf5.ObjectReader, datasets: hdf5.Addresses) -> tuple[np.ndarray, np.ndarray]:
    """One field's values for all digits, and the number of digits in each entry."""
    contents, lengths = reader.values(datasets, "<i8")
    # A one-digit entry holds its value, where a longer one holds references to its values.
    refers = np.repeat(reader.has_type(datasets, hdf5.REFERENCE), lengths)
    scalars = np.where(refers, contents, np.repeat(datasets, lengths))
    values, sizes = reader.values(scalars, "<f8")
    if not (reader.has_type(scalars, hdf5.FLOAT64) & (sizes == 1)).all():
        raise hdf5.UnusualLayout
    return values, lengths


def _read_one_by_one(file: h5py.File, rows: slice) -> _Entries:
    """Slow, but follows any layout, as of a file that another program has saved again."""

    def field(dataset: h5py.Dataset) -> list[float]:
        contents = dataset[()].ravel()
        return [file[item][()].item() for item in contents] if dataset.dtype == object else contents.tolist()

    return (
        ["".join(map(chr, file[name][()].ravel())) for name in file["digitStruct/name"][rows, 0]],
        [
            np.array([field(file[group][name]) for name in _FIELDS], float).T
            for group in file["digitStruct/bbox"][rows, 0]
        ],
    )
