"""Each published format gives the same data set as the equivalent CSV."""

import json
import random
import sys

import pyarrow as pa
import pytest
from pyarrow import parquet as pq

from captioning.config import Settings
from captioning.data import sources
from common.data import images
from common.data.own import parquet
from common.errors import UserError
from mnist.data import demo
from mnist.data import sources as digit_sources
from svhn.data import sources as number_sources
from tests.model_hub import model_hub
from tests.own_data.reading import HEADER, by_photo, contents, prepare


@pytest.fixture
def photos(album, tmp_path):
    """Each one's name, content and captions."""
    return [
        (name, (tmp_path / "photos" / name).read_bytes(), texts) for name, texts in by_photo(album).items()
    ]


@pytest.fixture
def from_csv(photos, write_table, tmp_path):
    table = tmp_path / "photos/t.csv"
    data = prepare(write_table(table, [HEADER, *([name, c] for name, _, texts in photos for c in texts)]))
    table.unlink()
    return data


def write(path, rows, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows, **options), path, row_group_size=7)
    return path


def embedded(photos):
    return [{"image": {"bytes": content, "path": name}, "caption": texts} for name, content, texts in photos]


def with_columns(source, columns, **options):
    return sources.prepare(str(source), Settings().updated({"data.columns": columns}).data, **options)


@pytest.mark.parametrize(
    "layout", ["lists", "a row a caption", "shards", "bare bytes", "paths", "token", "txt"]
)
def test_a_format_gives_the_csvs_data_set(photos, from_csv, tmp_path, layout):
    source, single = tmp_path / "set", [(name, content, c) for name, content, texts in photos for c in texts]
    if layout == "lists":
        source = write(source / "t.parquet", embedded(photos))
    elif layout == "a row a caption":
        write(source / "data/train-00000-of-00001-9564e8b0.parquet", embedded(single))
    elif layout == "shards":
        for n in range(2):
            write(source / f"default/train/{n:04}.parquet", embedded(photos[10 * n : 10 * n + 10]))
    elif layout == "bare bytes":
        write(source / "t.parquet", [{"jpg": b, "file_name": name, "text": c} for name, b, c in single])
    else:
        source = tmp_path / "photos"
    if layout == "paths":
        write(source / "metadata.parquet", embedded((name, None, texts) for name, _, texts in photos))
    elif layout == "token":
        lines = (f"{name}#{n}\t{c}\r\n" for name, _, texts in photos for n, c in enumerate(texts))
        (source / "results_20130124.token").write_text("".join(lines), "utf-8-sig")
    elif layout == "txt":
        for n, (name, _, texts) in enumerate(photos):
            (source / f"{name if n % 2 else name[:3]}.txt").write_text("\n\n".join(texts), "utf-8")
    data = prepare(source)
    assert data.fingerprint == from_csv.fingerprint and data.is_own and not data.skipped


@pytest.mark.parametrize("seed", range(3))
def test_parquet_rows_in_any_order_keep_their_pictures(photos, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(parquet, "RECENT_PICTURES", 2)
    rows = [(("x.jpg", None, name)[seed], content, c) for name, content, texts in photos for c in texts]
    random.Random(seed).shuffle(rows)
    data = prepare(write(tmp_path / "t.parquet", embedded(rows)), default_split="test")["test"]
    assert {r["image"]: sorted(r["captions"]) for r in data} == {b: sorted(texts) for _, b, texts in photos}
    assert len(set(data.column("id"))) == len(data) == 20


def test_a_data_set_on_the_hub_keeps_its_splits_and_its_revisions(photos, tmp_path, monkeypatch):
    parts = {"train": photos[:12], "validation": photos[12:16], "test": photos[16:]}
    files = {
        f"en/{split}-00000-of-00001.parquet": write(
            tmp_path / f"hub/{split}.parquet", embedded(part)
        ).read_bytes()
        for split, part in parts.items()
    }
    commits = {"a" * 40: files, "b" * 40: files | {"fr/test.parquet": next(iter(files.values()))}}
    with model_hub("ada/shapes", commits, monkeypatch, tmp_path / "home"):
        for address in ("hf://datasets/ada/shapes/en", f"hf://ada/shapes@{'a' * 40}"):
            settings = Settings().updated({"data.source": address}).checked()
            data = sources.prepare(settings.with_absolute_paths().data.source, settings.data)
            for split, part in parts.items():
                assert [(r["id"], r["image"], r["captions"]) for r in data[split]] == part
        with pytest.raises(UserError, match=r"en/test.* and fr/test.parquet both give"):
            prepare("hf://datasets/ada/shapes")
        with pytest.raises(UserError, match="Could not get hf://datasets/ada/absent"):
            prepare("hf://datasets/ada/absent")


def test_a_parquet_class_goes_by_its_name(tmp_path):
    pictures, labels = demo.digits(10, seed=0)
    rows = [{"image": images.encode(p), "label": 9 - int(n)} for p, n in zip(pictures, labels, strict=True)]
    about = {"info": {"features": {"label": {"names": list("9876543210"), "_type": "ClassLabel"}}}}
    write(
        tmp_path / "t.parquet", [*rows, rows[0] | {"label": -1}], metadata={"huggingface": json.dumps(about)}
    )
    data = digit_sources.prepare(str(tmp_path), "test")
    assert data["test"].column("label") == labels.tolist() and data.skipped == [
        "t.parquet, row 11 has no label"
    ]


def test_a_parquet_file_that_cannot_be_used_says_why(photos, tmp_path, monkeypatch):
    path = write(tmp_path / "t.parquet", [{"image": photos[0][1], "prompt": "a shape"}])
    with pytest.raises(UserError, match=r'only prompt, and no "caption".*columns=caption=TITLE'):
        prepare(tmp_path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UserError, match=r"t\.parquet is damaged"):
        prepare(tmp_path)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(UserError, match=r"needs pyarrow.*\[parquet\]"):
        prepare(tmp_path)


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_the_setting_names_the_columns(photos, from_csv, write_table, tmp_path, form):
    rows = [{"Shot": name, "text": "wrong", "My prompt": c} for name, _, texts in photos for c in texts]
    path = tmp_path / f"photos/t.{form}"
    if form == "csv":
        write_table(path, [rows[0], *(row.values() for row in rows)])
    elif form == "jsonl":
        path.write_text("\n".join(map(json.dumps, rows)))
    else:
        write(path, rows)
    assert contents(with_columns(path, "image=shot, caption=My prompt")) == contents(from_csv)
    with pytest.raises(UserError, match="promt"):
        with_columns(path, "image=shot,caption=promt")
    with pytest.raises(UserError, match=r"'capton=text'.*any of: image"):
        with_columns(path, "capton=text")


def test_a_run_with_named_columns_can_be_scored_on_a_usual_table(album, write_table, tmp_path):
    table = write_table(tmp_path / "t.csv", [["image", "number", "plate"], [album[0][0], 1, 2]])
    for columns, number in {"number=plate": "2", "number=absent": "1"}.items():
        assert number_sources.prepare(str(table), True, 1, "test", columns)["test"][0]["number"] == number
    assert digit_sources.prepare(str(table), "test", columns="label=plate")["test"].column("label") == [2]


def test_a_picture_without_its_text_file_is_named(photos, tmp_path):
    (tmp_path / "photos/000.TXT").write_text("a shape", "utf-16")
    data = prepare(tmp_path, default_split="test")
    assert data["test"].column("captions") == [["a shape"]]
    assert len(data.skipped) == 19 and data.skipped[0].startswith("photos/001.jpg has no caption")
