import tarfile

import numpy as np
import pytest

from benchmarks.peers.svhn_h5py import read_by_reference
from common.errors import UserError
from svhn.data import digit_struct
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


@pytest.fixture
def only_in_bulk(monkeypatch):
    monkeypatch.setattr(digit_struct, "_read_one_by_one", None)


def test_entries_come_back_as_written(tmp_path, monkeypatch, only_in_bulk):
    monkeypatch.setattr(digit_struct, "_ENTRIES_AT_ONCE", 5)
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


def test_both_real_samples_equal_the_usual_loop(real_data, tmp_path, only_in_bulk):
    with tarfile.open(real_data / "svhn/test.tar.gz") as archive:
        (tmp_path / "subset.mat").write_bytes(archive.extractfile("test/digitStruct.mat").read())
    for path in (real_data / "svhn-matlab/train/digitStruct.mat", tmp_path / "subset.mat"):
        assert plain(read_digit_struct(path)) == read_by_reference(path)
