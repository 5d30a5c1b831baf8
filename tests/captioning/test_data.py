import hashlib
import json
import shutil
import zipfile

import pytest

from captioning.config import Data
from captioning.data import coco, scenes, sources
from common.data.download import Remote
from common.errors import UserError


def prepare(source, splits=(), **settings):
    return sources.prepare(str(source), Data(**settings), splits)


@pytest.fixture
def coco_folder(tmp_path):
    folder, karpathy = tmp_path / "coco", []
    (folder / "annotations").mkdir(parents=True)
    for part, ids in {"train2014": range(30), "val2014": range(30, 36)}.items():
        (folder / part).mkdir()
        listed = [{"id": id_, "file_name": f"COCO_{part}_{id_}.jpg"} for id_ in ids]
        for entry in listed:
            picture = scenes.draw(scenes.scene("new", entry["id"]))
            picture.convert("L").save(
                folder / part / entry["file_name"], "PNG" if entry["id"] == 3 else "JPEG"
            )
            split = "train" if part == "train2014" else ("restval", "val", "test")[entry["id"] % 3]
            names = {"cocoid": entry["id"], "filename": entry["file_name"]}
            karpathy.append({**names, "split": split, "sentences": [{"raw": "A thing."}]})
        annotations = [{"image_id": id_, "caption": f"Thing\n{id_}."} for id_ in ids]
        content = json.dumps({"images": listed, "annotations": annotations})
        (folder / f"annotations/captions_{part}.json").write_text(content)
    (folder / "dataset_coco.json").write_text(json.dumps({"images": karpathy}))
    return folder


def sizes(data):
    return {name: len(split) for name, split in data.splits.items()}


def test_coco_validation_is_carved_from_train(coco_folder):
    data = prepare(coco_folder)
    assert sizes(data) == {"train": 27, "validation": 3, "test": 6}
    assert sorted(map(int, data["train"].column("id") + data["validation"].column("id"))) == list(range(30))
    assert data["test"].column("captions")[0] == ["Thing 30."]


def test_karpathy_trains_on_restval_too(coco_folder):
    assert sizes(prepare(coco_folder, coco_splits="karpathy")) == {"train": 32, "validation": 2, "test": 2}


def test_archives_and_downloads_give_the_folders_data(coco_folder, tmp_path, server, monkeypatch):
    parts = {"ANNOTATIONS": "annotations", "TRAIN_PHOTOS": "train2014", "VAL_PHOTOS": "val2014"}
    for constant, part in parts.items():
        archive = tmp_path / shutil.make_archive(tmp_path / "zips" / part, "zip", coco_folder, part)
        content = server.files[archive.name] = archive.read_bytes()
        checksum = f"sha256:{hashlib.sha256(content).hexdigest()}"
        monkeypatch.setattr(coco, constant, Remote(f"{server.url}/{archive.name}", len(content), checksum))
    expected = prepare(coco_folder)
    assert prepare(tmp_path / "zips").fingerprint == expected.fingerprint
    assert prepare("coco", ["test", "validation"])["test"].fingerprint == expected["test"].fingerprint
    assert [name for name, _ in server.requests] == ["annotations.zip", "val2014.zip"]
    assert prepare("coco").fingerprint == expected.fingerprint
    assert len(server.requests) == 3


def test_bad_photos_are_counted_and_named_and_a_repair_is_noticed(write_flickr8k, tmp_path, caplog):
    folder = write_flickr8k(tmp_path / "flickr", train=6, dev=2)
    photos = folder / "Flicker8k_Dataset"
    whole = (photos / "1.jpg").read_bytes()
    (photos / "1.jpg").write_bytes(whole[:-300])
    (photos / "2.jpg").unlink()
    with (folder / "Flickr8k.token.txt").open("a") as captions:
        captions.write("absent.jpg.1#0\tThe published file has such a line .\n")
    assert sizes(prepare(folder)) == {"train": 4, "validation": 2}
    assert all(words in caplog.text for words in ("Skipped 2", "1.jpg cannot be read", "2.jpg is missing"))
    (photos / "1.jpg").write_bytes(whole)
    assert sizes(prepare(folder))["train"] == 5


def test_flickr8k_as_it_is_published_loses_no_photo(write_flickr8k, tmp_path):
    folder = write_flickr8k(tmp_path / "flickr", train=90, dev=10)
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        for index in range(5000):  # listing these takes long enough for another thread to look too early
            archive.writestr(f"other/{index}.txt", "")
        for photo in folder.glob("*/*.jpg"):
            archive.write(photo, photo.relative_to(folder))
    expected = prepare(folder).fingerprint
    shutil.rmtree(folder / "Flicker8k_Dataset")
    photos = (tmp_path / "photos.zip").rename(folder / "photos.zip")
    assert prepare(folder).fingerprint == expected
    photos.write_bytes(photos.read_bytes()[:-100])
    with pytest.raises(UserError, match=r"photos\.zip is damaged"):
        prepare(folder)


def test_a_photo_in_two_splits_is_refused(write_flickr8k, tmp_path):
    folder = write_flickr8k(tmp_path / "flickr", train=2, dev=2)
    (folder / "Flickr_8k.devImages.txt").write_text("0.jpg\r\n")
    with pytest.raises(UserError, match=r"0\.jpg is in both"):
        prepare(folder)


def test_demo_splits_share_no_scene():
    data = prepare("demo", demo_scenes=40)
    contents = [content for split in data.splits.values() for content in split.column("content")]
    assert len(set(contents)) == len(contents) == 50


def test_demo_captions_are_true():
    for index in range(50):
        scene = scenes.scene("test", index)
        first, second = scene.things
        dx, dy = second.x - first.x, second.y - first.y
        assert dy > abs(dx) if "above" in scene.caption else dx > abs(dy)
        centre = (int(first.x * scenes.SIZE), int(first.y * scenes.SIZE))
        assert scenes.draw(scene).getpixel(centre) == scenes.COLOURS[scene.caption.split()[1]]


def test_real_coco(real_data):
    data = prepare(real_data / "coco")
    assert (sizes(data), data.skipped) == ({"train": 1260, "validation": 140, "test": 200}, [])


def test_real_flickr8k(real_data):
    dev = prepare(real_data / "flickr8k", ["validation"])["validation"]
    assert [len(captions) for captions in dev.column("captions")] == [5] * 1000
