"""A source means one thing, whatever else lies in its folder."""

import json
import os
import shutil

import pytest
from PIL import Image

from captioning.score import score_files
from common.data import images
from common.errors import UserError
from mnist.data import demo
from mnist.data import sources as digit_sources
from tests.own_data.reading import HEADER, coco, contents, prepare


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("test_predictions.csv", "file,caption,error\nphotos/019.jpg,made up,"),
        ("val_predictions.csv", '"file";"caption";"error"\n"photos/019.jpg";"made up";""'),
        ("val_predictions.csv", ",file,caption,error\n0,photos/019.jpg,made up,"),
        ("val.jsonl", '{"file": "photos/019.jpg", "caption": "made up", "confidence": 0.5}'),
        ("val_results.json", '[\n{"image_id": "019", "caption": "made up"}]'),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_saved_predictions_never_become_references(album, write_table, tmp_path, name, text, encoding):
    write_table(tmp_path / "train.csv", [HEADER, *album[:30]])
    write_table(tmp_path / "test.csv", [HEADER, *album[30:]])
    before = prepare(tmp_path)
    (tmp_path / name).write_text(text, encoding)
    assert prepare(tmp_path).fingerprint == before.fingerprint


@pytest.mark.parametrize("keys", [("image_id", "image", "caption"), ("image_id", "caption", "file_name")])
def test_a_list_that_names_its_files_is_no_models_output(album, tmp_path, keys):
    values = {"image_id": 1, "image": album[0][0], "file_name": album[0][0], "caption": "a shape"}
    (tmp_path / "labels.json").write_text(json.dumps([{key: values[key] for key in keys}]))
    assert prepare(tmp_path, default_split="test")["test"].column("captions") == [["a shape"]]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("test.csv", "test_mine.csv"),
        ("dev.csv", "old/val.csv"),
        ("all.csv", "test.csv"),
        ("metadata.csv", "photos/metadata.csv"),
    ],
)
def test_two_tables_for_one_split_are_refused_by_name(album, write_table, tmp_path, first, second):
    (tmp_path / "old").mkdir()
    for name in (first, second):
        write_table(tmp_path / name, [[*HEADER, "split" * (name == "all.csv") or "x"], [*album[0], "test"]])
    with pytest.raises(UserError, match=f"{first} and {second} both give"):
        prepare(tmp_path)


@pytest.mark.parametrize("is_edited", [False, True])
@pytest.mark.parametrize(("form", "inside"), [("zip", "digits"), ("zip", "."), ("gztar", ".")])
def test_the_files_on_disk_win_over_the_archive_they_came_from(tmp_path, form, inside, is_edited):
    folder = tmp_path / "digits"
    for index, (picture, label) in enumerate(zip(*demo.digits(20, seed=0), strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(folder / f"{label}/{index}.png")
    shutil.make_archive(folder, form, folder if inside == "." else tmp_path, inside)
    next(folder.glob("3/*")).unlink()
    for path in folder.glob("*/*") if is_edited else ():
        images.load(path).image.resize((20, 20)).save(path)
    shutil.move(next(folder.glob("9/*")), folder / "4")
    data = digit_sources.prepare(str(tmp_path), "test")
    expected = sorted(int(path.parent.name) for path in folder.glob("*/*"))
    assert sorted(data["test"].column("label")) == expected and len(expected) == 19 and data.is_own


def test_an_archive_of_pictures_serves_the_table_beside_it(album, write_table, tmp_path):
    expected = contents(prepare(write_table(tmp_path / "metadata.csv", [HEADER, *album])))
    shutil.make_archive(tmp_path / "images", "zip", tmp_path, "photos")
    shutil.rmtree(tmp_path / "photos")
    assert contents(prepare(tmp_path)) == expected


@pytest.mark.parametrize("name", ["val.json", "captions_val2014.json", "val.csv"])
def test_flagged_captions_are_left_out_and_counted(album, write_table, tmp_path, name):
    rows = [[photo, text] for photo in dict(album[:4]) for text in ("a shape", "spam", "too blurred")]
    flags = [{"is_rejected": text == "spam", "is_precanned": text == "too blurred"} for _, text in rows]
    if name == "val.csv":
        write_table(
            tmp_path / name,
            [[*HEADER, *flags[0]], *([*r, *f.values()] for r, f in zip(rows, flags, strict=True))],
        )
    else:
        document = coco(rows)
        document["annotations"] = [a | f for a, f in zip(document["annotations"], flags, strict=True)]
        (tmp_path / name).write_text(json.dumps(document))
    data = prepare(tmp_path, default_split="test")
    assert data["test"].column("captions") == [["a shape"]] * 3
    assert data.counts == {"test": {"flagged_captions_left_out": 6}}


def test_flagged_captions_are_not_scored_against(tmp_path, caplog):
    captions = [(1, "a dog runs", False), (1, "spam spam spam", True), (2, "spam spam spam", True)]
    annotations = [{"image_id": n, "caption": text, "is_rejected": flag} for n, text, flag in captions]
    (tmp_path / "a.json").write_text(json.dumps({"annotations": annotations}))
    (tmp_path / "r.json").write_text(
        json.dumps([{"image_id": n, "caption": "spam spam dog"} for n in (1, 2)])
    )
    assert score_files(tmp_path / "a.json", tmp_path / "r.json")["bleu1"] == pytest.approx(1 / 3)
    assert "2 flagged captions, and 1 images" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "utf-8-sig"])
def test_coco_json_in_any_unicode_encoding(album, tmp_path, encoding):
    (tmp_path / "mine.json").write_text(json.dumps(coco(album[:3]), ensure_ascii=False), encoding)
    found = prepare(tmp_path, default_split="test")["test"].column("captions")
    assert found == [[album[0][1]], [album[1][1], album[2][1]]]


def test_names_that_are_not_utf8_are_read_and_reported(album, write_table, tmp_path):
    folder = (tmp_path / "photos").rename(tmp_path / os.fsdecode(b"caf\xe9"))
    (folder / "001.jpg").write_bytes(b"")
    write_table(tmp_path / "t.csv", [HEADER, ["000.jpg", "a"], ["001.jpg", "b"]])
    data = prepare(tmp_path, default_split="test")
    assert data["test"].column("id") == [r"caf\udce9/000.jpg"] and data.skipped == [
        r"caf\udce9/001.jpg is empty"
    ]


def test_reasons_for_skipping_hold_no_local_paths(album, write_table, tmp_path):
    (tmp_path / "lists/deep").mkdir(parents=True)
    (tmp_path / "photos/001.jpg").write_bytes(b"")
    rows = [[tmp_path / f"photos/{name}.jpg", "a"] for name in ("000", "001", "gone")]
    data = prepare(write_table(tmp_path / "lists/deep/t.csv", [HEADER, *rows]), default_split="test")
    assert data.skipped == ["t.csv, row 4: there is no picture gone.jpg", "001.jpg is empty"]
