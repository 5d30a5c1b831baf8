import tarfile

import h5py
import numpy as np
import pytest

from common.errors import UserError
from svhn.data.digit_struct import read_digit_struct
from tests.svhn.format1 import EDGE_CASES, write_digit_struct


def plain(annotations):
    return [(name, number, boxes.tolist()) for name, number, boxes in annotations]


def random_entries(count):
    rng = np.random.default_rng(0)
    numbers = EDGE_CASES + ["".join(rng.choice(list("0123456789"), rng.integers(1, 7))) for _ in range(count)]
    entries = []
    for index, number in enumerate(numbers, 1):
        corners = rng.integers(-5, 100, (len(number), 2))  # some start before the photo's edge
        entries.append(
            (f"{index}.png", number, np.hstack([corners, corners + rng.integers(1, 50, 2)]).tolist())
        )
    return entries


def read_by_reference(path):
    """The usual way, through h5py's high-level interface."""
    with h5py.File(path) as file:

        def values(dataset):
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


def test_entries_come_back_as_written(tmp_path):
    entries, path = random_entries(25), tmp_path / "digitStruct.mat"
    write_digit_struct(path, entries)
    assert plain(read_digit_struct(path)) == entries == read_by_reference(path)
    assert plain(read_digit_struct(tmp_path / "in an archive", path.read_bytes())) == entries


@pytest.mark.parametrize(
    "layout", [{"dtype": "i2"}, {"dtype": ">f8"}, {"libver": "latest"}, {"compression": 1}]
)
def test_files_saved_in_another_layout(tmp_path, layout):
    entries = random_entries(2)
    write_digit_struct(tmp_path / "a.mat", entries, **layout)
    assert plain(read_digit_struct(tmp_path / "a.mat")) == entries


@pytest.mark.parametrize("kept", [0, 0.01, 0.6])
def test_a_cut_file_is_refused(tmp_path, kept):
    path = tmp_path / "digitStruct.mat"
    write_digit_struct(path, random_entries(2))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UserError, match="not SVHN's annotation file"):
        read_digit_struct(path)


@pytest.mark.parametrize("fault", ["a field too short", "two values for a digit", "a group", "no object"])
def test_a_misshapen_entry_is_refused(tmp_path, fault):
    write_digit_struct(tmp_path / "a.mat", [("1.png", "12", [[0, 0, 5, 9], [5, 0, 9, 9]])])
    with h5py.File(tmp_path / "a.mat", "r+") as file:
        group = file[file["digitStruct/bbox"][0, 0]]
        if fault == "a field too short":
            del group["top"]
            group["top"] = [[1.0]]
        else:
            pair = file.create_dataset("pair", data=[1.0, 2.0])
            targets = {"two values for a digit": pair.ref, "a group": group.ref}
            group["top"][0, 0] = targets.get(fault, h5py.Reference())
    with pytest.raises(UserError, match="not SVHN's annotation file"):
        read_digit_struct(tmp_path / "a.mat")


def test_both_real_samples_equal_the_usual_loop(real_data, tmp_path):
    with tarfile.open(real_data / "svhn/test.tar.gz") as archive:
        (tmp_path / "subset.mat").write_bytes(archive.extractfile("test/digitStruct.mat").read())
    for path in (real_data / "svhn-matlab/train/digitStruct.mat", tmp_path / "subset.mat"):
        assert plain(read_digit_struct(path)) == read_by_reference(path)
