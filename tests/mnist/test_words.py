import json

import numpy as np
import pytest
from PIL import Image

import mnist
from common.errors import UserError
from mnist import task
from mnist.data import sources


def landscape(kind, random):
    """Light above or light on the left. Inverting either would spoil it."""
    height, width = random.integers(70, 100, 2)
    slope = np.linspace(1, -1, height)[:, None] if kind == "sky" else np.linspace(1, -1, width)[None]
    pixels = (
        random.uniform(70, 190) + 50 * slope + random.normal(0, 25, (height // 9, 1)).repeat(11, 0)[:height]
    )
    return Image.fromarray(np.uint8((pixels + random.normal(0, 9, (height, width))).clip(0, 255)))


def test_class_folders_may_be_words(tmp_path):
    random, kinds = np.random.default_rng(0), ["sky", "fenêtre <b>"]
    for kind in kinds:
        (tmp_path / "views" / kind).mkdir(parents=True)
        for index in range(30):
            landscape(kind, random).save(tmp_path / f"views/{kind}/{index}.png")
    run = tmp_path / "run"
    results, model = mnist.fit("configs/mnist_ridge.py", run, data__source=str(tmp_path / "views"))
    assert results["test"]["accuracy"] == 1
    assert [row["digit"] for row in model.predict(landscape(kind, random) for kind in kinds * 8)] == kinds * 8
    assert task.evaluate(run, None, tmp_path / "views")["test"]["accuracy"] == 1
    assert json.loads((run / "tables.json").read_text())["test"]["labels"] == sorted(kinds)
    assert "fenêtre <b>" not in (run / "report.html").read_text()


def test_numbered_classes_of_other_things_are_not_learned_as_blanks(tmp_path):
    random = np.random.default_rng(0)
    for label, kind in enumerate(["sky", "window"]):
        (tmp_path / f"views/{label}").mkdir(parents=True)
        for index in range(12):
            landscape(kind, random).save(tmp_path / f"views/{label}/{index}.png")
    with pytest.raises(UserError, match="name the classes with words"):
        mnist.fit("configs/mnist_ridge.py", tmp_path / "run", data__source=str(tmp_path / "views"))
    assert not (tmp_path / "run").exists()


def labels_of(folder, names):
    for index, name in enumerate(names):
        (folder / name).mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), index).save(folder / name / f"{index}.png")
    data = sources.prepare(str(folder), "test")
    return sorted(label for split in data.splits.values() for label in sources.decode(split).labels.tolist())


@pytest.mark.parametrize(
    ("folders", "labels"),
    [
        (["pets/cat/indoors", "pets/cat", "pets/zebra"], ["cat", "cat", "zebra"]),
        (["train/cat", "train/dog", "test/cat"], ["cat", "cat", "dog"]),
        (["ann/1", "ann/2", "bo/1"], [1, 1, 2]),
        (["07", "8", "unsorted"], [7, 8]),
        (["07", "A", "null"], ["7", "A", "null"]),
        (["7"], [7]),
        (["7", "unsorted"], [7]),
    ],
)
def test_which_folder_is_the_class(tmp_path, folders, labels):
    assert labels_of(tmp_path, folders) == labels


def test_one_folder_of_pictures_is_no_class(tmp_path):
    with pytest.raises(UserError, match="no folder of pictures for each class"):
        labels_of(tmp_path, ["images", "images"])


@pytest.mark.parametrize(
    ("label", "expected"), [("cat", ["3", "cat"]), ("4.0", [3, 4]), ("1.2E+5", None), ("-1", None)]
)
def test_a_tables_labels_may_be_words_but_not_mangled_numbers(tmp_path, label, expected):
    (tmp_path / "t.csv").write_text(f"image,label\na/0.png,3\na/1.png,{label}\n")
    if expected:
        assert labels_of(tmp_path, "aa") == expected
    else:
        with pytest.raises(UserError, match="is not a whole number"):
            labels_of(tmp_path, "aa")
