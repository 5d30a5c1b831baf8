"""Each way to lay out the same labelled pictures gives the same prepared data."""

import json
import shutil
import zipfile

import numpy as np
import pillow_heif
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from common.data import images
from common.errors import UserError
from mnist.data import demo
from mnist.data import sources as digit_sources
from svhn.data import sources as number_sources
from tests.own_data.reading import HEADER, by_photo, coco, contents, prepare


@pytest.fixture
def clean(album, write_table, tmp_path):
    found = contents(prepare(write_table(tmp_path / "clean.csv", [HEADER, *album])))
    (tmp_path / "clean.csv").unlink()
    return found


@pytest.mark.parametrize(
    "spell",
    [
        lambda name: name.replace("/", "\\"),
        lambda name: ".\\" + name.replace("/", "\\").upper(),
        lambda name: "C:\\Users\\me\\" + name.replace("/", "\\"),
        lambda name: "/Users/me/" + name,
        lambda name: name.removeprefix("photos/"),
        lambda name: name.removeprefix("photos/").removesuffix(".jpg"),
    ],
    ids=["backslashes", "case", "drive", "another machine", "bare name", "no extension"],
)
def test_paths_as_people_type_them(album, clean, write_table, tmp_path, spell):
    rows = [[spell(name), caption.replace(" a ", " a\n")] for name, caption in album]
    assert contents(prepare(write_table(tmp_path / "t.csv", [HEADER, *rows]))) == clean


@pytest.mark.parametrize(
    "layout", ["metadata.csv", "metadata.jsonl", "tsv", "kaggle", "kaggle.zip", "coco", "coco folder"]
)
def test_each_layout_gives_the_tables_data(album, clean, write_table, tmp_path, layout):
    bare, source = [[name.removeprefix("photos/"), caption] for name, caption in album], tmp_path
    (tmp_path / "photos/._000.jpg").write_bytes(b"\0\5")
    (tmp_path / "photos/.DS_Store").write_bytes(b"\0")
    if layout == "metadata.csv":
        source = write_table(tmp_path / "photos/metadata.csv", [["file_name", "text"], *bare]).parent
    elif layout == "metadata.jsonl":
        lines = [json.dumps({"file_name": name, "text": texts}) for name, texts in by_photo(album).items()]
        (tmp_path / "photos/metadata.jsonl").write_text("\n".join(lines))
    elif layout == "tsv":
        (tmp_path / "lists").mkdir()
        rows = [[f"../{name}", caption] for name, caption in album]
        source = write_table(tmp_path / "lists/t.tsv", [HEADER, *rows], delimiter="\t")
    elif layout.startswith("kaggle"):
        (tmp_path / "photos").rename(tmp_path / "Images")
        write_table(tmp_path / "captions.txt", [HEADER, *bare])
    else:
        (tmp_path / "annotations").mkdir()
        (tmp_path / "annotations/mine.json").write_text(json.dumps(coco(album)))
        source = tmp_path if layout == "coco folder" else tmp_path / "annotations/mine.json"
    if layout == "kaggle.zip":
        source = shutil.make_archive(tmp_path.with_name(f"{tmp_path.name}-zipped"), "zip", tmp_path)
        shutil.rmtree(tmp_path / "Images")
    assert contents(prepare(source)) == clean


def write_tfds(folder, features, splits, file_format="array_record"):
    identity = tfds.core.DatasetIdentity("mine", tfds.core.Version("1.0.0"), str(folder), "mine")
    info = tfds.core.DatasetInfo(builder=identity, features=tfds.features.FeaturesDict(features))
    folder.mkdir(parents=True)
    writer = tfds.core.SequentialWriter(info, 100, file_format=file_format)
    writer.initialize_splits(list(splits))
    writer.add_examples(splits)
    writer.close_all()


@pytest.mark.parametrize("layout", ["column", "tables", "folders", "karpathy", "tfds"])
def test_given_splits_are_kept(album, write_table, tmp_path, layout):
    photos = by_photo(album)
    split_of = {name: ("Train", "val", "test", "Train")[n % 4] for n, name in enumerate(photos)}
    rows, source = [[name, c, split_of[name]] for name in photos for c in photos[name]], tmp_path
    content = {name: (tmp_path / "photos" / name).read_bytes() for name in photos}
    if layout == "column":
        write_table(tmp_path / "t.csv", [[*HEADER, "Split"], *rows])
    elif layout == "karpathy":
        entries = [
            {"filename": name, "split": split_of[name].lower(), "sentences": [{"raw": c} for c in texts]}
            for name, texts in photos.items()
        ]
        (source := tmp_path / "dataset_mine.json").write_text(json.dumps({"images": entries}))
    elif layout == "tfds":
        splits = {split.lower(): [] for split in split_of.values()}
        for name, texts in photos.items():
            splits[split_of[name].lower()].append({"image": content[name], "captions": {"text": texts}})
        captions = tfds.features.Sequence({"text": tfds.features.Text()})
        write_tfds(tmp_path / "mine/1.0.0", {"image": tfds.features.Image(), "captions": captions}, splits)
    else:
        for split in set(split_of.values()):
            own = [row[:2] for row in rows if row[2] == split]
            (tmp_path / split).mkdir()
            for name in {name for name, _ in own}:
                (tmp_path / "photos" / name).rename(tmp_path / split / name)
            if layout == "tables":
                write_table(tmp_path / split / "metadata.csv", [HEADER, *own])
        if layout == "folders":
            write_table(tmp_path / "metadata.csv", [HEADER, *([f"{s}/{name}", c] for name, c, s in rows)])
    data = prepare(source)
    assert data.is_own
    for split, written in {"train": "Train", "validation": "val", "test": "test"}.items():
        expected = [(content[name], photos[name]) for name in photos if split_of[name] == written]
        assert [(record["image"], record["captions"]) for record in data[split]] == expected


def test_twenty_photos_fill_every_split_and_no_copy_straddles_them(album, write_table, tmp_path):
    rows = [[name, f"photo {name[7:10]}"] for name in dict(album)]
    for name, caption in rows.copy():
        shutil.copy(tmp_path / name, tmp_path / f"{name}.copy.jpg")
        Image.open(tmp_path / name).resize((150, 150)).save(tmp_path / f"{name}.webp", quality=85)
        rows += [[f"{name}.copy.jpg", caption], [f"{name}.webp", caption]]
    data = prepare(write_table(tmp_path / "t.csv", [HEADER, *rows]))
    photos = {name: {texts[0] for texts in split.column("captions")} for name, split in data.splits.items()}
    assert sum(map(len, photos.values())) == 20 and len(photos["train"]) >= 14
    assert min(len(photos["validation"]), len(photos["test"])) >= 2
    shuffled = prepare(write_table(tmp_path / "t.csv", [HEADER, *reversed(rows)]))
    assert set(shuffled["test"].column("id")) == set(data["test"].column("id"))


def test_changed_and_added_files_are_noticed_and_bad_ones_are_named(album, write_table, tmp_path):
    rows = [HEADER, *album, ["late.jpg", "a late one"], ["photos/001.jpg", ""]]
    table = write_table(tmp_path / "t.csv", rows)
    first = prepare(table)
    assert first.skipped == ["t.csv, row 41: there is no picture late.jpg", "t.csv, row 42 has no caption"]
    Image.new("RGB", (9, 9), "red").save(tmp_path / "photos/late.jpg")
    second = prepare(table)
    (tmp_path / "photos/003.jpg").write_bytes(b"")
    third = prepare(table)
    assert [sum(map(len, data.splits.values())) for data in (first, second, third)] == [20, 21, 20]
    assert "photos/003.jpg is empty" in third.skipped[-1]
    write_table(table, [[name, caption.replace("red", "RED")] for name, caption in rows])
    assert prepare(table).fingerprint != third.fingerprint


def test_a_given_split_is_never_mixed_into_another(album, write_table, tmp_path):
    source, names = tmp_path / "set", [f"{n:03}.jpg" for n in range(10)]
    for offset, folder in enumerate(("train", "test_set")):
        (source / folder).mkdir(parents=True)
        for n, name in enumerate(names):
            shutil.copy(tmp_path / f"photos/{10 * offset + n:03}.jpg", source / folder / name)
    (source / "train/003.jpg").unlink()
    rows = [[name, "a shape"] for name in names]
    write_table(source / "train/metadata.csv", [HEADER, *rows])
    write_table(source / "test_set/labels.csv", [HEADER, *rows])
    data = prepare(source)
    assert len(data["test"]) == 10 and data.skipped == [
        "train/metadata.csv, row 5: there is no picture 003.jpg"
    ]

    write_table(source / "test_set/labels.csv", [["imgae", "caption"], *rows])
    with pytest.raises(UserError, match=r"labels\.csv has no header row"):
        prepare(source)
    paths = ["train/000.jpg", "test_set/000.jpg", "../photos/005.jpg"]
    with pytest.raises(UserError, match=r"005\.jpg is outside the folders of the splits"):
        prepare(write_table(source / "all.csv", [HEADER, *([path, "x"] for path in paths)]))


def test_pictures_added_in_a_new_folder_are_noticed(album, write_table, tmp_path):
    (tmp_path / "years").mkdir()
    (tmp_path / "photos").rename(tmp_path / "years/2023")
    table = write_table(tmp_path / "t.csv", [HEADER, ["000.jpg", "a"], ["late.jpg", "b"]])
    assert len(prepare(table, default_split="test")["test"]) == 1
    (tmp_path / "years/2024").mkdir()
    shutil.copy(tmp_path / "years/2023/001.jpg", tmp_path / "years/2024/late.jpg")
    assert len(prepare(table, default_split="test")["test"]) == 2


def test_two_numbered_folders_leave_the_class_unclear(tmp_path):
    (tmp_path / "2024/7").mkdir(parents=True)
    Image.new("L", (28, 28)).save(tmp_path / "2024/7/a.png")
    with pytest.raises(UserError, match="could be in class 2024 or 7"):
        digit_sources.prepare(str(tmp_path))


def test_a_phones_pictures_are_prepared(write_table, tmp_path):
    pillow_heif.from_pillow(Image.new("RGB", (64, 48), "red")).save(tmp_path / "IMG_1.HEIC")
    data = prepare(write_table(tmp_path / "t.csv", [HEADER, ["IMG_1.HEIC", "红色"]]), default_split="test")
    assert images.load(data["test"][0]["image"]).full_size == (64, 48)
    assert data["test"].column("captions") == [["红色"]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["000.jpg", "x", "train"]], "row 2: 000.jpg could be"),
        ([["photos/000.jpg", "x", "train"], ["photos/001.jpg", "x", ""]], "row 3: the split '' is unknown"),
        ([["photos/000.jpg", "x", ""]], "only 1 different pictures"),
        ([["elsewhere/001.jpg", "x", ""]], "row 2: there is no picture elsewhere/001.jpg"),
    ],
)
def test_what_cannot_be_settled_is_refused(album, write_table, tmp_path, rows, message):
    (tmp_path / "more").mkdir()
    shutil.copy(tmp_path / "photos/005.jpg", tmp_path / "more/000.jpg")
    with pytest.raises(UserError, match=message):
        prepare(write_table(tmp_path / "t.csv", [[*HEADER, "split"], *rows]))


def test_an_archive_writes_nothing_outside_the_cache(album, tmp_path):
    (tmp_path / "in/side").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "in/side/a.zip", "w") as archive:
        archive.writestr("metadata.csv", "file_name,text\n0.jpg,a shape")
        for name in ("0.jpg", "../escaped.jpg", f"{tmp_path}/absolute.jpg"):
            archive.writestr(name, (tmp_path / album[0][0]).read_bytes())
    before = set(tmp_path.rglob("*"))
    assert len(prepare(tmp_path / "in/side/a.zip", default_split="test")["test"]) == 1
    assert set(tmp_path.rglob("*")) == before


BOXES = {
    "size": (["left", "top", "width", "height"], [10, 20, 30.5, 40]),
    "short names": (["X", "Y", "W", "H"], [10, 20, "30,5", 40]),
    "corners": (["xmin", "ymin", "xmax", "ymax", "width", "height"], [10, 20, 40.5, 60, 96, 96]),
    "from zero": (["x0", "y0", "x1", "y1", "width", "height"], [10, 20, 40.5, 60, 96, 96]),
    "as predict prints it": (["box"], ["[10, 20, 40.5, 60]"]),
    "none": ([], []),
}


@pytest.mark.parametrize("form", BOXES)
def test_numbers_keep_their_zeros_and_their_boxes(album, write_table, tmp_path, form):
    names, box = BOXES[form]
    table = write_table(tmp_path / "t.csv", [["file", "number", *names], [album[0][0], "007", *box]])
    (record,) = number_sources.prepare(str(table), True, 1, "test")["test"]
    assert record["number"] == "007"
    assert record["digit_boxes"].tolist() == [[10, 20, 40.5, 60] if box else [0, 0, 96, 96]]


def test_a_large_photo_is_stored_smaller_with_its_box(write_table, tmp_path):
    photo = Image.new("L", (3000, 2000))
    photo.paste(255, (600, 400, 1200, 800))
    photo.save(tmp_path / "a.jpg")
    table = write_table(tmp_path / "t.csv", [["file", "number", "box"], ["a.jpg", 1, [600, 400, 1200, 800]]])
    (record,) = number_sources.prepare(str(table), True, 1, "test")["test"]
    bright = images.load(record["image"]).image.point(lambda level: level > 128)
    assert record["digit_boxes"].tolist() == [list(bright.getbbox())] == [[300, 200, 600, 400]]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (["photos/001.jpg", "12a", 1, 1, 9, 9], "row 3: the number '12a'"),
        (["photos/000.jpg", "13", 1, 1, 9, 9], "row 3: the number '13' contradicts t.csv, row 2"),
        (["photos/001.jpg", "13", 0.1, 0.1, 0.5, 0.5], "row 3: the box .* in pixels"),
        (["photos/001.jpg", "13", 500, 1, 9, 9], "row 3: the box lies outside"),
        (["photos/001.jpg", "13", 1, 1, 5000, 9], "row 3: the box lies outside"),
        (["photos/001.jpg", "13", "1,000", 1, 9, 9], "row 3: the left '1,000'"),
        (["photos/001.jpg", "13", "1.200", 1, 9, 9], "row 3: the left '1.200' could be thousands"),
        (["photos/001.jpg", "13"], "row 3 has no box"),
    ],
)
def test_a_wrong_number_or_box_is_named(album, write_table, tmp_path, second, message):
    rows = [["image", "number", "x", "y", "w", "h"], ["photos/000.jpg", "12", 1, 1, 9, 9], second]
    with pytest.raises(UserError, match=message):
        number_sources.prepare(str(write_table(tmp_path / "t.csv", rows)), True, 1, "test")


@pytest.mark.parametrize("layout", ["class folders", "table", "tfds"])
def test_digits_keep_their_pixels_and_labels(write_table, tmp_path, layout):
    pictures, labels = demo.digits(10, seed=0)
    names = [f"digits/{label}/scans/a.PNG" for label in labels]
    if layout == "tfds":
        label = tfds.features.ClassLabel(names=list("9876543210"))
        records = [
            {"image": images.encode(p), "label": str(n)} for p, n in zip(pictures, labels, strict=True)
        ]
        write_tfds(tmp_path / "mine", {"image": tfds.features.Image(), "label": label}, {"test": records})
    else:
        for name, picture in zip(names, pictures, strict=True):
            (tmp_path / name).parent.mkdir(parents=True)
            Image.fromarray(picture).save(tmp_path / name)
    if layout == "table":
        write_table(tmp_path / "t.csv", [["file", "label"], *zip(names, labels / 1, strict=True)])
    np.testing.assert_equal(
        tuple(digit_sources.decode(digit_sources.prepare(str(tmp_path), "test")["test"])), (pictures, labels)
    )
