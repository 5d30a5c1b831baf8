import hashlib
import io
import tarfile
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from common.errors import UserError
from svhn.data import boxes, sources
from svhn.data.photos import by_report_rule, in_fold, partition
from svhn.data.synthetic.numbers import house_number
from tests.svhn.format1 import EDGE_CASES, write_digit_struct, write_split


def prepare(source, extra=True):
    return sources.prepare(str(source), extra, demo_size=8)


def packed(folder):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.add(folder, folder.name)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("format1")
    for split, numbers in {"train": EDGE_CASES, "test": ["7"], "extra": ["21", "22"]}.items():
        write_split(root / split, numbers)
    return root


def test_folders_and_archives_give_the_same_data(folders, tmp_path):
    for folder in folders.iterdir():
        (tmp_path / f"{folder.name}.tar.gz").write_bytes(packed(folder))
    data = prepare(folders)
    assert data["train"].column("number") == EDGE_CASES
    assert data.fingerprint == prepare(tmp_path).fingerprint
    assert set(data.splits) - set(prepare(folders, extra=False).splits) == {"extra"}


def test_extra_is_shared_between_training_and_validation(folders):
    splits = partition(prepare(folders), folds=0, fold=0)
    names = {split: photos.column("name") for split, photos in splits.items()}
    assert len({*names["train"], *names["validation"]}) == len(splits["train"] + splits["validation"]) == 8
    for split in ("train", "validation"):
        assert {name.split("/")[0] for name in names[split]} == {"train", "extra"}
    gathered = splits["train"].arrays("length", lambda photo: {"n": len(photo.number)})(np.array([4, 0]))
    assert gathered["n"].tolist() == [len(splits["train"][row].number) for row in (4, 0)]


def test_a_download_is_verified_by_its_checksum(folders, server, monkeypatch, empty_cache):
    archives = {folder.name: packed(folder) for folder in folders.iterdir()}
    server.files.update({f"{split}.tar.gz": content for split, content in archives.items()})
    monkeypatch.setattr(sources, "OFFICIAL_URL", server.url.rstrip("/"))
    for split, content in archives.items():
        _, published = sources.OFFICIAL_ARCHIVES[split]
        monkeypatch.setitem(sources.OFFICIAL_ARCHIVES, split, (len(content), published))
    with pytest.raises(UserError, match=r"train.tar.gz has the wrong checksum .* not a649f4cb"):
        prepare("svhn")
    for split, content in archives.items():
        sources.OFFICIAL_ARCHIVES[split] = len(content), f"md5:{hashlib.md5(content).hexdigest()}"
    assert prepare("svhn").fingerprint == prepare(folders).fingerprint


def test_missing_stray_and_damaged_images_are_counted_and_named(tmp_path, caplog):
    write_split(tmp_path / "train", ["1", "2", "3", "4"])
    (tmp_path / "train/2.png").rename(tmp_path / "train/99.png")
    (tmp_path / "train/3.png").write_bytes(b"")
    data = prepare(tmp_path)
    assert data["train"].column("number") == ["1", "4"]
    assert [reason.split()[0] for reason in data.skipped] == ["train/2.png", "train/3.png", "train/99.png"]
    assert "Skipped 3" in caplog.text


def test_a_folder_without_annotations_is_refused(tmp_path):
    (tmp_path / "train_32x32.mat").touch()
    with pytest.raises(UserError, match="format 1"):
        prepare(tmp_path)


def test_boxes_past_the_edge_are_kept_and_their_crops_clipped(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (30, 50, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "1.png")
    write_digit_struct(tmp_path / "digitStruct.mat", [("1.png", "42", [[-3, -1, 8, 20], [9, 5, 17, 34]])])
    record = prepare(tmp_path)["train"][0]
    assert boxes.union(record["digit_boxes"]).tolist() == [-3, -1, 17, 34]
    np.testing.assert_array_equal(
        boxes.crop(Image.fromarray(pixels), np.array([-3, -1, 17, 34])), pixels[:, :20]
    )
    assert boxes.pixels_within(np.array([70, 40, 90, 60]), (50, 30)) == (49, 29, 50, 30)
    np.testing.assert_allclose(
        record["moments"], [30, 50, pixels.mean(), np.square(pixels, dtype=float).mean()]
    )


@pytest.mark.parametrize(
    ("split", "size", "quota"), [("train", 33_402, 400), ("extra", 202_353, 200), ("train", 3340, 40)]
)
def test_the_reports_validation_rule(split, size, quota):
    numbers = np.array([str(1 + row % 9) for row in range(size - 6)] + ["07"] * 6)
    held = Counter(numbers[by_report_rule(numbers.tolist(), split)])
    assert held == dict.fromkeys("123456789", quota) | {"07": 3}


def test_folds_hold_each_photo_once_and_balance_the_leading_digits():
    numbers = [str(number) for number in np.random.default_rng(0).integers(1, 300, 203)]
    folds = np.array([in_fold(numbers, 5, fold) for fold in range(5)])
    assert (folds.sum(axis=0) == 1).all()
    assert np.ptp(folds[:, [number[0] == "1" for number in numbers]].sum(axis=1)) <= 1


def test_the_generator_is_seeded_and_its_boxes_hold_the_digits():
    for seed in range(12):
        drawn, again = (house_number(np.random.default_rng(seed)) for _ in range(2))
        assert drawn.photo == again.photo
        assert len(drawn.digit_boxes) == len(drawn.number)
        middles = (drawn.digit_boxes[:, :2] + drawn.digit_boxes[:, 2:]) / 2
        assert ((middles > 0) & (middles < drawn.photo.size)).all()
    demo, pool = prepare("demo"), sources.synthetic(8)
    photos = [record["image"] for split in (*demo.splits.values(), pool) for record in split]
    assert len(set(photos)) == len(photos) == 17
