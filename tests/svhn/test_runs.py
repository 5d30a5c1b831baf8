"""Real training runs of all three kinds, on a few photos that the models learn by heart."""

import csv
import json
import re
import shutil

import jax
import numpy as np
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect

import svhn
from common import config as configs
from common.errors import UserError
from common.runs.folder import Folder
from svhn import task
from svhn.config import Settings
from svhn.data import boxes, sources
from svhn.data.photos import Photos
from svhn.scoring.evaluation import evaluate
from tests.browser import needs_chromium, open_app, open_page, open_report, shows, upload
from tests.svhn.format1 import EDGE_CASES, write_split
from tests.svhn.video import write_video

SMALL = {"validations": "1", "data.synthetic_share": "0", "batch_size": "8", "optimizer.name": "adam"}
COLUMNS = {"model.channels": "8,8,16,16,48", "model.dropout": "0", "optimizer.learning_rate": "0.01"}
OVERRIDES = {
    "report": {"epochs": "25", "optimizer.learning_rate": "0.002", "max_digits": "5"},
    "crop": COLUMNS | {"epochs": "130"},
    "photo": COLUMNS | {"epochs": "200", "search.channels": "8,8,16", "optimizer.name": "muon"},
}


def load_config(spec, **overrides):
    return configs.load(f"configs/svhn_{spec}", overrides, Settings)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    root = tmp_path_factory.mktemp("source")
    write_split(root / "train", EDGE_CASES * 6)
    entries = write_split(root / "test", EDGE_CASES)
    # Training mixes the channels at random, which can blank a coloured number.
    for path in root.glob("*/*.png"):
        Image.open(path).convert("L").save(path)
    photos = [(root / "test" / name, boxes.union(digit_boxes)) for name, _, digit_boxes in entries]
    return root, photos, [boxes.crop(Image.open(path), box) for path, box in photos]


@pytest.fixture(scope="module")
def trained(source, tmp_path_factory):
    folders = {}

    def train(kind):
        if kind not in folders:
            folder = tmp_path_factory.mktemp(kind) / "run"
            task.train(
                load_config(f"{kind}.py", **SMALL | OVERRIDES[kind] | {"data.source": str(source[0])}), folder
            )
            folders[kind] = folder.rename(folder.with_name("moved"))
        return folders[kind]

    return train


def pictures_for(kind, source):
    return [path for path, _ in source[1]] if kind == "photo" else source[2]


@pytest.mark.parametrize("kind", ["report", "crop", "photo"])
def test_numbers_survive_from_annotation_to_output(kind, trained, source, caplog):
    """The last number has six digits. Only the report's run was given a limit, of five."""
    expected = [(number, "read") for number in EDGE_CASES]
    if kind == "report":
        expected[-1] = (None, "too_long")
    rows = svhn.load(trained(kind)).predict(pictures_for(kind, source))
    assert [(row["number"], row["status"]) for row in rows] == expected
    assert ("takes each picture as the crop" in caplog.text) == (kind != "photo")
    scores = json.loads((trained(kind) / "results.json").read_text())["test"]
    assert scores["sequence_accuracy"] == np.mean([row["status"] == "read" for row in rows])


@pytest.mark.parametrize("kind", ["report", "crop", "photo"])
def test_predict_and_evaluate_agree(kind, trained, source):
    run, predictor = Folder.open(trained(kind), Settings), svhn.load(trained(kind))
    assert task.evaluate(run.path)["test"] == run.read_json("results.json")["test"]
    photos = Photos.whole(sources.prepare(str(source[0]), True, 1)["test"])
    found = evaluate(predictor.reader, predictor.variables, photos).found
    assert predictor.predict(pictures_for(kind, source)) == list(map(predictor.row, found))


def test_the_photo_model_finds_its_number_anywhere_and_gives_null_for_nothing(trained, source, tmp_path):
    predictor = svhn.load(trained("photo"), max_pixels=100_000)
    path, box = source[1][2]
    frame = Image.new("RGB", (400, 240), "grey")
    frame.paste(Image.open(path), (230, 120))
    turned = Image.Exif()
    turned[0x0112] = 6
    frame.resize((1600, 960)).rotate(90, expand=True).save(tmp_path / "large.jpg", exif=turned)
    rows = predictor.predict([frame, np.asarray(frame), tmp_path / "large.jpg", np.zeros((40, 90), np.uint8)])
    assert rows[0] == rows[1] == predictor.predict(frame)[0]
    for row, scale in ((rows[0], 1), (rows[2], 4)):
        assert row["number"] == "100"
        assert boxes.overlap(np.array(row["box"]) / scale, box + np.tile([230, 120], 2)) > 0.5
    nothing = {"number": None, "status": "no_number", "confidence": 0, "box": None, "numbers": []}
    assert rows[3] == nothing == svhn.load(trained("photo"), threshold=99).predict(frame)[0]


def test_every_number_of_a_photo_is_given_in_reading_order(trained, source, tmp_path, command_here):
    frame, corners = Image.new("RGB", (400, 240), "grey"), {4: (30, 24), 1: (260, 20), 2: (140, 150)}
    for index, corner in corners.items():
        frame.paste(Image.open(source[1][index][0]), corner)
    frame.save(tmp_path / "a.png")
    done = command_here("svhn.predict", f"--workdir={trained('photo')}", "--format=csv", tmp_path / "a.png")
    (row,) = csv.DictReader(done.stdout.splitlines())
    assert list(row)[:7] == ["file", "number", "status", "confidence", "box", "error", "numbers"]
    numbers = json.loads(row["numbers"])
    assert [each["number"] for each in numbers] == ["5", "10", "100"]
    for each, (index, corner) in zip(numbers, corners.items(), strict=True):
        assert boxes.overlap(np.array(each["box"]), source[1][index][1] + np.tile(corner, 2)) > 0.4
    assert {
        "number": row["number"],
        **{key: json.loads(row[key]) for key in ("confidence", "box")},
    } in numbers
    assert svhn.load(trained("photo"), min_confidence=1).predict(frame)[0]["numbers"] == []


def test_a_video_gives_rows_with_a_time_among_those_of_other_files(trained, source, tmp_path, command_here):
    shots = [Image.new("RGB", (200, 120), "grey") for _ in range(2)]
    for shot, index in zip(shots, (1, 2), strict=True):
        shot.paste(Image.open(source[1][index][0]), (60, 30))
    clip = write_video(tmp_path / "clip.MP4", [shots[0]] * 6 + [shots[1]] * 6)
    (tmp_path / "empty.mp4").touch()
    files = [clip, tmp_path / "empty.mp4", source[1][4][0]]
    done = command_here("svhn.predict", f"--workdir={trained('photo')}", "--format=csv", *files)
    rows = [
        (row["time"], row["number"], bool(row["error"])) for row in csv.DictReader(done.stdout.splitlines())
    ]
    assert rows[:3] == [("0.0", "10", False), ("0.5", "10", False), ("1.0", "100", False)]
    assert rows[3:] == [("", "", True), ("", "5", False)] and done.returncode == 1
    rows = svhn.load(trained("photo"), every=0.6).predict(clip)
    assert [(row["time"], row["number"]) for row in rows] == [(0, "10"), (0.6, "100")]


def test_the_predict_command_abstains_and_goes_on_past_a_bad_file(trained, source, tmp_path, command):
    source[2][3].save(tmp_path / "a.png")
    (tmp_path / "b.png").touch()
    assert svhn.load(trained("report"), min_confidence=0.1).predict(tmp_path / "a.png")[0]["number"] == "007"
    result = command("svhn.predict", f"--workdir={trained('report')}", "--min_confidence=1", tmp_path)
    first, second = map(json.loads, result.stdout.splitlines())
    assert (first["number"], first["status"], result.returncode) == (None, "unsure", 1)
    assert "b.png" in second["error"]
    with pytest.raises(UserError, match="from 0 to 1"):
        svhn.load(trained("report"), min_confidence=90)


def test_fine_tuning_starts_from_a_models_weights_and_keeps_its_terms(trained, source, tmp_path):
    """One step could not teach a new network these numbers."""
    parent = Folder.open(trained("report"), Settings)
    few = SMALL | {
        "epochs": "0.01",
        "optimizer.learning_rate": "1e-6",
        "data.source": "demo",
        "data.demo_size": "12",
    }
    for name, start in {"run": parent.path, "model": parent.model.path}.items():
        task.train(load_config("report.py:second", **few, init_from=str(start)), tmp_path / name)
        scores = task.evaluate(tmp_path / name, source=source[0])["test"]
        assert scores["sequence_accuracy"] == 5 / 6
        assert scores["images_trained_on"] == (6 if name == "run" else 0)
        card = (tmp_path / name / "model/README.md").read_text()
        assert "non-commercial" in card and "generated" in card
    with pytest.raises(UserError, match=r"use svhn_report.py"):
        task.train(load_config("photo.py", init_from=str(parent.path)), tmp_path / "other")


def test_other_data_is_scored_whole_and_kept_apart(trained, source, tmp_path, caplog):
    shutil.copytree(source[0] / "test", tmp_path / "mine")
    run = Folder.open(trained("report"), Settings)
    before = run.read_json("results.json")
    assert task.evaluate(run.path, source=str(tmp_path))["test"]["images"] == len(EDGE_CASES)
    own = task.evaluate(run.path, source=str(source[0] / "train"))["test"]
    assert own["images_trained_on"] >= own["images"] - before["validation"]["images"] > 0
    assert "were trained on" in caplog.text
    assert run.read_json("results.json") == before
    page = (run.path / "report.html").read_text()
    assert "non-commercial" in (run.model.path / "README.md").read_text()
    for title in ("196,606 parameters", "Sizes and pixels", "by length", "first convolution", "Coverage"):
        assert title in page


@pytest.mark.parametrize(
    ("spec", "overrides", "message"),
    [
        ("report.py:third", {}, "one of best, second, original"),
        ("crop.py:huge", {}, "no variant"),
        ("crop.py", {"max_digits": "8"}, "72 wide"),
        ("crop.py", {"data.folds": "5", "data.fold": "5"}, "config.data.fold"),
    ],
)
def test_wrong_settings_are_refused_before_any_work(spec, overrides, message):
    with pytest.raises(UserError, match=message):
        load_config(spec, **overrides)


def shown_boxes(card, size):
    """In the pixels of a picture of this size."""
    picture, *shown = (each.bounding_box() for each in card.locator("img, .box").all())
    origin = [picture["x"], picture["y"]] * 2
    edges = np.array([[at["x"], at["y"], at["x"] + at["width"], at["y"] + at["height"]] for at in shown])
    return (edges - origin) * size[0] / picture["width"]


@needs_chromium
def test_the_app_reads_the_camera_and_a_turned_photo_at_once(command, trained, source, tmp_path):
    frame, photo = (Image.new("RGB", (400, 240), "grey") for _ in range(2))
    frame.paste(Image.open(source[1][2][0]), (230, 120))
    frame.save(tmp_path / "camera.mjpeg", "JPEG", quality=95)
    for index, corner in {4: (30, 24), 1: (260, 20)}.items():
        photo.paste(Image.open(source[1][index][0]), corner)
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    photo.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "phone.jpg", quality=100, exif=tags)
    numbers = svhn.load(trained("photo")).predict(tmp_path / "phone.jpg")[0]["numbers"]
    with open_app(command, "svhn", trained("photo"), tmp_path / "camera.mjpeg") as page:
        page.get_by_text("Click to Access Webcam").click()
        page.get_by_text("Record").click()
        card = page.locator("article:visible")
        expect(card.get_by_role("status")).to_have_text(re.compile(r"^100 \(\d+% sure"))
        unmirrored = np.add(source[1][2][1], (230, 120) * 2)
        assert boxes.overlap(shown_boxes(card, frame.size)[0], unmirrored) > 0.5

        page.get_by_role("tab", name="Photo").click()
        upload(page, tmp_path / "phone.jpg")
        with page.expect_response("**/stream/*"):  # the camera goes on
            pass
        expect(card.get_by_role("status")).to_have_text(re.compile(r"^5 \(\d+% sure\), 10 \(\d+% sure\)$"))
        expect(card.locator(".box")).to_have_text(["5", "10"])
        expect(card).to_be_in_viewport(ratio=1)
        np.testing.assert_allclose(shown_boxes(card, photo.size), [each["box"] for each in numbers], atol=1)
        page.add_style_tag(content=".box { display: none }")
        assert shows(card.locator("img"), photo)

        with page.context.new_page() as other_window:
            other_window.goto(page.url)
            other_window.get_by_role("tab", name="Photo").click()
            expect(upload(other_window, tmp_path / "phone.jpg").locator(".box")).to_have_text(["5", "10"])


def test_the_report_explains_itself_on_a_phone(trained):
    run = trained("crop")
    with open_page() as page, open_report(page, run) as report:
        expect(report.get_by_text("True 007, read as 007")).to_be_visible()
        network = report.locator("section", has_text="Network:")
        total, *layers = re.findall(r"([\d,]+)(?: parameters|$)", network.inner_text(), re.MULTILINE)
    weights = jax.tree.leaves(Folder.open(run, Settings).model.load_arrays()["params"])
    assert (
        total
        == f"{sum(int(size.replace(',', '')) for size in layers):,}"
        == f"{sum(map(np.size, weights)):,}"
    )
