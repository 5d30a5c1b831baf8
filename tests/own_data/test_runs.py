"""Training, evaluating and predicting on people's own files."""

import csv
import html
import json
import logging
import re
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image

import captioning
import mnist
from captioning import task as captioning_task
from captioning.config import Settings
from common import config as configs
from common.errors import UserError
from mnist import config as mnist_settings
from mnist import task as mnist_task
from mnist.data import demo
from svhn import config as svhn_settings
from svhn import task as svhn_task
from svhn.data.synthetic.numbers import house_number


def configure(file, defaults, **settings):
    return configs.load(file, {key.replace("__", "."): str(v) for key, v in settings.items()}, defaults)


def test_twenty_photos_train_a_captioner_in_chinese_that_keeps_text_as_text(
    album, write_table, tmp_path, caplog
):
    caption = "一只狗在草地上跑 café"
    texts = [f"<img src=x onerror=alert(1)> {caption}", caption, caption]
    rows = [[name, text] for name in dict(album) for text in texts]
    table = write_table(tmp_path / "t.csv", [["image", "caption"], *rows, ["<b>gone</b>.jpg", "x"]])
    config = configure(
        "demo.py",
        Settings,
        data__source=table,
        epochs=5,
        model__attention="none",
        optimizer__name="adam",
        optimizer__learning_rate=0.02,
    )
    with caplog.at_level(logging.INFO):
        results = captioning_task.train(config, tmp_path / "run")
    assert "so the batch size is 8" in caplog.text
    assert captioning.load(tmp_path / "run").predict(tmp_path / album[0][0])[0]["caption"] == caption
    assert results["test"]["bleu4"] > 0.99 and results["test"]["images_trained_on"] == 0
    page = (tmp_path / "run/report.html").read_text()
    assert "&lt;b&gt;gone" in page and "<b>" not in page and "<img src=x" not in page

    run = tmp_path / "run"
    assert captioning_task.evaluate(run, "test", str(table))["test"] == results["test"]
    renamed = shutil.copytree(tmp_path / "photos", tmp_path / "other")
    write_table(renamed / "metadata.csv", [["file_name", "text"], *([n[7:], c] for n, c in rows)])
    whole = captioning_task.evaluate(run, None, str(renamed))["test"]
    held_out = sum(scores["images"] for scores in results.values())
    assert (whole["images"], whole["images_trained_on"]) == (20, 20 - held_out)


def test_a_table_of_numbers_trains_and_is_scored(write_table, tmp_path):
    rows = []
    for index in range(20):
        photo, number, boxes = house_number(np.random.default_rng(index))
        photo.save(tmp_path / f"{index}.jpg")
        rows.append([f"{index}.jpg", number, *boxes[:, :2].min(0), *boxes[:, 2:].max(0)])
    header = ["image", "number", "left", "top", "right", "bottom"]
    table = write_table(tmp_path / "t.csv", [header, *rows])
    small = {"epochs": 1, "data__synthetic_share": 0, "validations": 1}
    config = configure("svhn_report.py", svhn_settings.Settings, data__source=table, **small)
    results = svhn_task.train(config, tmp_path / "run")
    whole = svhn_task.evaluate(tmp_path / "run", None, str(table))
    held_out = results["validation"]["images"] + results["test"]["images"]
    assert (whole["test"]["images"], whole["test"]["images_trained_on"]) == (20, 20 - held_out)

    write_table(table, [row[:2] for row in [header, *rows]])
    with pytest.raises(UserError, match="has no boxes"):
        svhn_task.train(
            configure("svhn_photo.py", svhn_settings.Settings, data__source=table), tmp_path / "b"
        )


@pytest.fixture(scope="module")
def drawings(tmp_path_factory):
    """200 digits in dark ink, of many sizes, in a folder for each class; and a run trained on them."""
    folder, random = tmp_path_factory.mktemp("drawings"), np.random.default_rng(0)
    for index in range(200):
        (folder / str(index % 10)).mkdir(exist_ok=True)
        drawing = 255 - demo.draw(index % 10, random, size=int(random.integers(40, 70)))
        Image.fromarray(drawing).save(folder / f"{index % 10}/{index}.png")
    run = tmp_path_factory.mktemp("run")
    mnist_task.train(configure("mnist_ridge.py", mnist_settings.Settings, data__source=folder), run)
    return folder, run


def test_class_folders_of_any_size_are_scored_as_predict_reads_them(drawings):
    folder, run = drawings
    whole = mnist_task.evaluate(run, None, str(folder))["test"]
    paths = sorted(folder.glob("*/*.png"))
    right = [
        row["digit"] == int(p.parent.name)
        for p, row in zip(paths, mnist.load(run).predict(paths), strict=True)
    ]
    own = json.loads((run / "results.json").read_text())["test"]
    assert whole["accuracy"] == np.mean(right) and own["accuracy"] > 0.6
    assert whole["images_trained_on"] == 200 - own["images"]


def test_the_reports_command_repeats_the_run(drawings, command, tmp_path):
    page = html.unescape((drawings[1] / "report.html").read_text())
    words = shlex.split(re.search(r"python -m ([^<]+)", page)[1])
    done = command(*(word.replace("=RUN", f"={drawings[1]}") for word in words), cwd=tmp_path)
    assert json.loads(done.stdout) == json.loads((drawings[1] / "results.json").read_text())


def test_two_bad_files_among_200_give_198_results_and_two_named_errors(drawings, command, tmp_path):
    folder = shutil.copytree(drawings[0], tmp_path / "=cmd")
    (folder / "3/3.png").write_bytes((folder / "3/3.png").read_bytes()[:90])
    (folder / "7/7.png").write_bytes(b"")
    (folder / "7/._17.png").write_bytes(b"\0\5")
    done = command("mnist.predict", f"--workdir={drawings[1]}", "--format=csv", "=cmd", cwd=tmp_path)
    rows = list(csv.DictReader(done.stdout.splitlines()))
    assert (sum(bool(row["digit"]) for row in rows), len(rows), done.returncode) == (198, 200, 1)
    assert [row["error"].split()[0] for row in rows if row["error"]] == ["'=cmd/3/3.png", "'=cmd/7/7.png"]
    assert all(row["file"].startswith("'=") for row in rows)
