import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from common.data.files import Files
from common.errors import UserError
from mnist.data import idx

PICTURES = np.arange(60, dtype=np.uint8).reshape(5, 3, 4)
LABELS = np.uint8([0, 1, 2, 1, 0])


def read(folder):
    with Files.local(folder) as files:
        return idx.read_parts(files)


def test_parses_the_layout_that_the_format_describes():
    content = bytes.fromhex("00000b02 00000001 00000002 0102 ffff")
    assert idx.parse(content, "file").tolist() == [[258, -1]]


@pytest.mark.parametrize("separator", ["-", "."])
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_reads_every_spelling(tmp_path, write_idx, separator, suffix):
    parts = read(
        write_idx(tmp_path, separator, suffix, train=(PICTURES, LABELS), t10k=(PICTURES[:2], LABELS[:2]))
    )
    assert_array_equal(parts["train"][0], PICTURES)
    assert_array_equal(parts["test"][1], LABELS[:2])


def test_copies_may_lie_together_but_different_sets_may_not(tmp_path, write_idx):
    write_idx(tmp_path, train=(PICTURES, LABELS))
    write_idx(tmp_path / "raw", ".", ".gz", train=(PICTURES, LABELS))
    assert list(read(tmp_path)) == ["train"]
    write_idx(tmp_path, **{"letters-train": (PICTURES, LABELS + 1)})
    with pytest.raises(UserError, match=r"letters-train-labels.* and .*train-labels.* differ"):
        read(tmp_path)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_truncation_is_named_in_one_line(idx_bytes, pack):
    content = pack(idx_bytes(PICTURES))
    for length in range(len(content)):
        with pytest.raises(UserError, match=r"\Asome-file [^\n]+\Z"):
            idx.parse(content[:length], "some-file")


def test_a_damaged_header_never_gives_another_error_or_other_pixels(idx_bytes):
    random, refused = np.random.default_rng(0), 0
    for _ in range(500):
        content = bytearray(idx_bytes(PICTURES))
        content[random.integers(16)] = random.integers(256)
        try:
            assert_array_equal(idx.parse(bytes(content), "file"), PICTURES)
        except UserError:
            refused += 1
    assert refused > 480


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (
            {"train": (PICTURES, LABELS[:4])},
            "train-images.* has 5 pictures, but .*train-labels.* has 4 labels",
        ),
        ({"train": (LABELS, PICTURES)}, "train-images.* not grey pictures"),
        ({"train": (np.float32(PICTURES), LABELS)}, "train-images.* holds float32"),
        ({"train": (PICTURES, PICTURES)}, "train-labels.* not a list of whole numbers"),
        ({"train": (PICTURES[:0], LABELS[:0])}, "train-images.* holds no data"),
        ({"train": (PICTURES, LABELS), "t10k": (PICTURES[:, :2], LABELS)}, r"differ in size.*t10k.*\(2, 4\)"),
        ({}, "has no IDX files"),
    ],
)
def test_mismatched_files_are_named(tmp_path, write_idx, parts, message):
    with pytest.raises(UserError, match=message):
        read(write_idx(tmp_path, **parts))


def test_a_missing_twin_is_named(tmp_path, write_idx):
    (write_idx(tmp_path, train=(PICTURES, LABELS)) / "train-labels-idx1-ubyte").unlink()
    with pytest.raises(UserError, match="train-images-idx3-ubyte lacks its labels"):
        read(tmp_path)
