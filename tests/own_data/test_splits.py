"""Copies stay in one split, and look-alikes do not upset the shares."""

import hashlib
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from common.data import images
from common.data.own import copies
from mnist.data import demo
from svhn.data import sources as number_sources
from tests.own_data.reading import HEADER, prepare

EDITS = {
    "brighter": lambda photo: ImageEnhance.Brightness(photo).enhance(1.05),
    "mirrored": ImageOps.mirror,
    "cropped": lambda photo: ImageOps.crop(photo, round(0.02 * photo.width)),
}


def landscape(seed):
    """Smooth, with detail at several scales, as photos have."""
    random = np.random.default_rng(seed)
    layers = (Image.fromarray(random.integers(256, size=(n, n, 3), dtype=np.uint8)) for n in (3, 6, 12))
    return Image.fromarray(np.mean([layer.resize((100, 100)) for layer in layers], 0).astype(np.uint8))


def groups(pictures):
    loaded = (images.load(images.encode(picture, "JPEG"), 128).image for picture in pictures)
    return copies.groups(np.stack(list(map(copies.thumbnail, loaded))))


@pytest.mark.parametrize("origin", ["generated", "grey under a sky", "flickr8k"])
def test_edited_copies_are_recognised_and_different_photos_are_not(request, origin):
    if origin == "generated":
        photos = list(map(landscape, range(60)))
    elif origin == "grey under a sky":  # smooth, but no sheet of paper
        photos = [landscape(seed).convert("L") for seed in range(60)]
        for photo in photos:
            photo.paste(Image.linear_gradient("L").resize((100, 60)))
    else:
        paths = sorted((request.getfixturevalue("real_data") / "flickr8k").rglob("*.jpg"))
        photos = [images.load(path).image for path in paths[:200]]
    for edit in EDITS.values():
        originals, edited = groups([*photos, *map(edit, photos)]).reshape(2, -1)
        assert len(set(originals)) == len(photos) and (originals == edited).mean() >= 0.95


def test_different_handwriting_is_not_taken_for_copies():
    assert len(set(groups(list(demo.digits(300, seed=0)[0])))) == 300


@pytest.mark.parametrize("task", ["numbers", "captions"])
@pytest.mark.parametrize("others", [0, 20])
def test_a_fixed_cameras_frames_fill_every_split(write_table, tmp_path, task, others):
    for index in range(100 + others):
        frame = landscape(0 if index < 100 else index)
        ImageDraw.Draw(frame).text((40, 45), str(100 + index), "gray")
        frame.save(tmp_path / f"{index}.jpg")
    rows = [[f"{index}.jpg", 100 + index] for index in range(100 + others)]
    table = write_table(tmp_path / "t.csv", [["image", "text"], *rows])
    data = number_sources.prepare(str(table), True, 1) if task == "numbers" else prepare(table)
    assert len(data["validation"]) == len(data["test"]) == len(rows) // 10
    assert data.is_own and (task == "captions" or not data.counts)


def test_copies_across_given_splits_are_counted_whenever_the_data_is_used(write_table, tmp_path):
    rows = [[f"{n}.jpg", "a view", "train" if n < 6 else "val" if n < 9 else "test"] for n in range(12)]
    for n in range(12):
        landscape(n).save(tmp_path / f"{n}.jpg")
    shutil.copy(tmp_path / "0.jpg", tmp_path / "6.jpg")
    for n, edit in enumerate(EDITS.values()):
        edit(landscape(n + 1)).save(tmp_path / f"{n + 9}.jpg")
    table = write_table(tmp_path / "t.csv", [[*HEADER, "split"], *rows])
    expected = {"validation": {"images_with_copy_in_train": 1}, "test": {"images_with_copy_in_train": 3}}
    assert prepare(table).counts == prepare(table).counts == expected


def test_without_copies_a_pictures_split_is_fixed_by_its_thumbnail(write_table, tmp_path):
    """Stored runs rely on this rule."""
    ranks = {}
    for n in range(80):
        landscape(n).save(tmp_path / f"{n}.png")
        digest = hashlib.sha256(landscape(n).resize((16, 16), Image.Resampling.BILINEAR).tobytes())
        ranks[f"{n}.png"] = int(digest.hexdigest(), 16) / 2**256
    data = prepare(write_table(tmp_path / "t.csv", [HEADER, *([name, "a view"] for name in ranks)]))
    assert data["validation"].column("id") == [name for name, rank in ranks.items() if rank < 0.1]
    assert data["test"].column("id") == [name for name, rank in ranks.items() if rank > 0.9]
