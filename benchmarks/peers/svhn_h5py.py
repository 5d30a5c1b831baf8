"""The usual way to read digitStruct.mat: one h5py look-up for each reference. Also the tests' reference."""

import os
from pathlib import Path

import h5py

from benchmarks.worker import Work


def read_by_reference(path: str | os.PathLike[str]) -> list[tuple[str, str, list[list[float]]]]:
    """Each entry's file name, number, and digit boxes as left, top, right and bottom."""
    with h5py.File(path) as file:

        def values(dataset: h5py.Dataset) -> list[float]:
            if len(dataset) == 1:
                return [float(dataset[0, 0])]
            return [float(file[reference][0, 0]) for reference in dataset[:, 0]]

        entries = []
        for name, bbox in zip(file["digitStruct/name"][:, 0], file["digitStruct/bbox"][:, 0], strict=True):
            group = file[bbox]
            labels, *sides = (values(group[key]) for key in ("label", "left", "top", "width", "height"))
            entries.append(
                (
                    "".join(map(chr, file[name][:, 0])),
                    "".join("0" if label == 10 else str(int(label)) for label in labels),
                    [[x, y, x + width, y + height] for x, y, width, height in zip(*sides, strict=True)],
                )
            )
        return entries


def annotations(folder: Path) -> Work:
    return lambda: {"entries": len(read_by_reference(folder / "digitStruct.mat"))}
