"""Whole runs, through the interfaces that users call. They share one trained model, so they share a file."""

import io
import json
import shutil
from contextlib import ExitStack
from unittest.mock import Mock

import numpy as np
import pillow_heif
import pytest
from PIL import Image
from playwright.sync_api import expect

import captioning
from captioning import task
from captioning.config import Settings
from captioning.data import feature_cache, scenes, sources
from captioning.data.feature_cache import CachedView
from captioning.models import saved
from captioning.score import score_files
from captioning.serving import heat_maps
from captioning.training import job
from common.runs import history
from common.runs.folder import Folder
from common.serving.rows import write_csv
from tests.browser import PHONE, fits_across, open_app, open_page, open_report, shows, upload

SENTENCE = "一只棕色的小狗在绿草地上追着红皮球跑过那条弯曲河边木桥"


def read_json(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def photos(write_flickr8k, tmp_path_factory):
    """Scenes in which a circle has a name that the demo model does not know."""
    folder = tmp_path_factory.mktemp("photos")
    write_flickr8k(folder, lambda scene: scene.caption.replace("circle", "ball"), train=40, dev=9, test=21)
    with (folder / "Flickr8k.token.txt").open("a") as file:
        file.write(f"0.jpg#0\t{'a red square ' * 7}\n")
    return folder


@pytest.fixture(scope="module")
def fine_tuning(demo_run, photos):
    """Both phases on cached features, with dropout and averaged weights."""
    return {
        "init_from": demo_run,
        "data__source": photos,
        "encoder__train": False,
        "model__dropout": 0.1,
        "average_decay": 0.8,
        "batch_size": 8,
        "epochs": 16,
        "self_critical__epochs": 4,
        "self_critical__batch_size": 8,
        "log__checkpoint_steps": 30,
    }


@pytest.fixture(scope="module")
def tuned_run(train, fine_tuning, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned_run")
    train(folder, **fine_tuning)
    return folder


def test_the_demo_learns_and_fills_its_folder(demo_run):
    results = read_json(demo_run / "results.json")
    assert results["test"]["bleu4"] > 0.9 and results["test"]["cider"] > 4 * results["test"]["cider_shuffled"]
    assert (results["test"]["images"], results["test"]["images_trained_on"]) == (250, 0)
    names = {path.name for path in demo_run.iterdir()}
    assert names >= {
        "config.json",
        "manifest.json",
        "metrics.jsonl",
        "report.html",
        "tensorboard",
        "checkpoints",
    }


def test_attention_falls_on_the_object_that_is_named(demo_run):
    captioner, shares, chances = captioning.load(demo_run), [], []
    new = [scenes.scene("new", index) for index in range(64)]
    y, x = (np.mgrid[:6, :6].reshape(2, -1) + 0.5) / 6
    explanations = captioner.explain([captioner.prepare(scenes.draw(scene)) for scene in new])
    for scene, (_, words, attention) in zip(new, explanations, strict=True):
        for thing, position in zip(scene.things, (1, len(words) - 2), strict=True):
            on_thing = np.hypot(x - thing.x, y - thing.y) < thing.radius + 1 / 12
            shares.append(attention[position : position + 2, on_thing].sum(1).mean())
            chances.append(on_thing.mean())
    assert np.mean(shares) > 3 * np.mean(chances)


def test_fine_tuning_learns_a_new_word_in_two_phases(tuned_run, demo_run):
    assert read_json(tuned_run / "model/vocabulary.json") == [
        *read_json(demo_run / "model/vocabulary.json"),
        "ball",
    ]
    captions = [result["caption"] for result in read_json(tuned_run / "captions/test.json")]
    assert sum("ball" in caption for caption in captions) >= 3
    rows = history.read(Folder.open(tuned_run, Settings))
    assert list(dict.fromkeys(row["phase"] for row in rows)) == ["cross-entropy", "self-critical"]


def test_published_captions_are_cut_at_twenty_words_and_counted(tuned_run):
    assert read_json(tuned_run / "model/config.json")["data"]["max_words"] == 20
    assert read_json(tuned_run / "results.json")["validation"]["training_captions_cut"] == 1


def write_sentences(folder):
    for index in range(20):
        scenes.draw(scenes.scene("new", index)).save(folder / f"{index}.png")
    rows = [f"{index}.png,{SENTENCE},{'train' if index < 16 else 'val'}" for index in range(20)]
    (folder / "captions.csv").write_text("\n".join(["image,caption,split", *rows]), "utf-8")
    return folder / "captions.csv"


def test_a_long_caption_of_ones_own_is_written_whole_and_shared_references_have_no_cider(train, tmp_path):
    small = {"model__attention": "none", "optimizer__name": "adam", "optimizer__learning_rate": 0.01}
    scores = train(tmp_path / "run", data__source=write_sentences(tmp_path), epochs=25, **small)["validation"]
    assert (len(SENTENCE), scores["training_captions_cut"], scores["cider"]) == (27, 0, None)
    assert "share their references" in scores["why_no_cider"]
    first = read_json(tmp_path / "run/captions/validation.json")[0]
    assert (first["caption"], first["cut_off"]) == (SENTENCE, False)


def test_a_run_of_the_first_format_keeps_its_limit_of_twenty(train, tmp_path, monkeypatch):
    source, run = write_sentences(tmp_path), tmp_path / "run"
    run.mkdir()
    (run / "manifest.json").write_text(json.dumps({"format": "optotype", "format_version": 1}))
    (run / "config.json").write_text(json.dumps({"task": "captioning", "data": {"max_words": 20}}))
    monkeypatch.setattr(job, "build_job", Mock(side_effect=InterruptedError))
    with pytest.raises(InterruptedError):
        train(run, data__source=source)
    assert read_json(run / "config.json")["data"]["max_words"] == 20


def test_a_card_has_the_terms_of_all_that_the_model_learned_from(tuned_run):
    terms = (tuned_run / "model/README.md").read_text().partition("## Terms")[2]
    assert "generated" in terms and "Flickr8k" in terms and "research use" in terms


def test_the_new_columns_follow_the_released_ones(demo_run):
    write_csv([], captioning.load(demo_run, attention="maps"), table := io.StringIO())
    assert table.getvalue().startswith("file,caption,attention,error,confidence,cut_off")


def test_a_submission_has_the_runs_captions_under_a_tables_ids(command_here, tuned_run, photos, tmp_path):
    expected = read_json(tuned_run / "captions/test.json")
    rows = [f"{result['image_id']},{index}" for index, result in enumerate(expected)]
    (tmp_path / "ids.csv").write_text("\n".join(["image,id", *rows]))
    done = command_here(
        "captioning.predict", f"--workdir={tuned_run}", "--format=coco", tmp_path / "ids.csv", photos
    )
    assert json.loads(done.stdout) == [
        {"image_id": n, "caption": each["caption"]} for n, each in enumerate(expected)
    ]


def test_a_photo_gets_one_caption_alone_in_a_batch_and_in_evaluation(tuned_run, photos):
    results = read_json(tuned_run / "captions/test.json")
    paths = [photos / "Flicker8k_Dataset" / result["image_id"] for result in results]
    expected = [
        pytest.approx({key: result[key] for key in ("caption", "confidence", "cut_off")}, abs=1e-3)
        for result in results
    ]
    captioner = captioning.load(tuned_run)
    assert captioner.predict(paths) == expected
    assert [captioner.predict([path])[0] for path in paths] == expected
    with Image.open(paths[0]) as image:
        assert captioner.predict([image, np.asarray(image)]) == expected[:1] * 2


def train_command(workdir, overrides):
    flags = [f"--config.{key.replace('__', '.')}={value}" for key, value in overrides.items()]
    return ["captioning.train", "--config=configs/demo.py", f"--workdir={workdir}", *flags]


def test_two_devices_train_as_one_does_and_tensorflow_is_never_imported(
    command, fine_tuning, tuned_run, tmp_path, empty_cache
):
    (tmp_path / "tensorflow.py").write_text("import os, traceback; traceback.print_stack(); os._exit(77)")
    done = command(
        *train_command(tmp_path / "run", fine_tuning), JAX_NUM_CPU_DEVICES="2", PYTHONPATH=str(tmp_path)
    )
    assert done.returncode == 0 and "2 x cpu" in done.stderr, done.stderr
    two, one = (history.read(Folder.open(folder, Settings)) for folder in (tmp_path / "run", tuned_run))
    assert two[0]["loss"] == pytest.approx(one[0]["loss"], rel=1e-3)
    assert (two[-1]["phase"], json.loads(done.stdout)["test"]["images"]) == ("self-critical", 21)


def test_a_moved_run_predicts_with_no_data_on_disk(
    command, tuned_run, demo_run, photos, tmp_path, empty_cache
):
    first = read_json(tuned_run / "captions/test.json")[0]
    shutil.copy(photos / "Flicker8k_Dataset" / first["image_id"], tmp_path / "a.jpg")
    (tmp_path / "b.jpg").touch()
    with ExitStack() as undo:
        for name, folder in {"moved run": tuned_run, "away": demo_run, "gone": photos}.items():
            undo.callback(folder.rename(tmp_path / name).rename, folder)
        arguments = ["captioning.predict", "--workdir=moved run", "--attention=maps", "a.jpg", "b.jpg"]
        done = command(*arguments, cwd=tmp_path, HF_HUB_OFFLINE="1")
    good, bad = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, good["caption"], sorted(bad)) == (1, first["caption"], ["error", "file"])
    assert Image.open(tmp_path / good["attention"]).width > 1000
    assert "Traceback" not in done.stderr


def test_evaluation_repeats_the_scores_and_leaves_the_runs_own(tuned_run, photos, write_flickr8k, tmp_path):
    run, own = Folder.open(tuned_run, Settings), read_json(tuned_run / "results.json")
    assert task.evaluate(run.path) == {"test": own["test"]}
    other = task.evaluate(run.path, "test", str(write_flickr8k(tmp_path / "other", test=1)))["test"]
    assert (other["cider"], other["images_trained_on"]) == (None, 1)
    assert read_json(tuned_run / "results.json") == own

    lines = (line.split("#0\t") for line in (photos / "Flickr8k.token.txt").read_text().splitlines())
    references = {"annotations": [{"image_id": name, "caption": caption} for name, caption in lines]}
    (tmp_path / "references.json").write_text(json.dumps(references))
    scores = score_files(tmp_path / "references.json", tuned_run / "captions/test.json")
    assert scores.items() <= own["test"].items()


def test_the_feature_cache_continues_and_is_keyed_by_what_affects_it(
    tuned_run, photos, monkeypatch, empty_cache
):
    monkeypatch.setattr(feature_cache, "CHUNK", 16)
    frozen = saved.read(Folder.open(tuned_run, Settings).model).frozen
    data = sources.prepare(str(photos), Settings().data)
    plain, rows = CachedView(frozen.encoding, data["train"]), np.arange(40)
    feature_cache.fill([plain])
    (plain.folder / "grid6-00001.float16").unlink()
    untouched = (plain.folder / "grid6-00002.float16").stat().st_ino
    feature_cache.fill([plain])
    assert (plain.folder / "grid6-00002.float16").stat().st_ino == untouched

    captioner = captioning.load(tuned_run)
    pixels = np.stack([captioner.prepare(record["image"]).view.image for record in data["train"]])
    cached = feature_cache.read([plain] * 40, rows)
    for name, expected in frozen.extractor.frozen(frozen.params, pixels).items():
        np.testing.assert_allclose(cached[name], expected, rtol=2**-10, atol=1e-5)  # one step of float16

    retrained = type(frozen)(frozen.extractor, frozen.params, "other weights")
    others = [CachedView(frozen.encoding, data["train"], view) for view in ((0, 0), (0, 1), (1, 0))]
    others += [CachedView(retrained.encoding, data["train"]), CachedView(frozen.encoding, data["test"])]
    assert len({view.folder for view in [plain, *others]}) == 6


def test_encoding_at_every_step_trains_as_the_cache_does(train, fine_tuning, tuned_run, tmp_path):
    train(tmp_path, **fine_tuning | {"encoder__cache": False, "self_critical__epochs": 0})
    fresh, cached = (history.read(Folder.open(folder, Settings))[0] for folder in (tmp_path, tuned_run))
    assert fresh["loss"] == pytest.approx(cached["loss"], rel=1e-2)


def test_the_app_shows_a_whole_map_for_every_word(command, demo_run, tmp_path):
    path, captioner = tmp_path / "wide.heic", captioning.load(demo_run)
    pillow_heif.from_pillow(scenes.draw(scenes.scene("new", 3)).resize((400, 200))).save(path, quality=95)
    picture = captioner.prepare(path)
    ((caption, _, attention),) = captioner.explain([picture])
    with open_app(command, "captioning", demo_run) as page:
        card = upload(page, path)
        expect(card.get_by_role("status")).to_have_text(caption.text)
        expect(card).to_contain_text(f"{min(caption.confidence, 0.99):.0%} sure")
        expect(card.locator("figcaption")).to_have_text(caption.text.split())
        for width in (900, 390):
            page.set_viewport_size(PHONE | {"width": width})
            places = [figure.bounding_box() for figure in card.locator("figure").all()]
            assert fits_across(page) and all(0 < at["x"] < width - at["width"] for at in places)
            assert places == sorted(places, key=lambda at: (at["y"], at["x"]))  # as a sentence is read
        tiles = zip(card.locator("figure img").all(), heat_maps.tiles(picture.view, attention), strict=True)
        assert all(shows(tile, drawn) and drawn.width == 2 * drawn.height for tile, drawn in tiles)


def test_the_report_explains_itself_on_a_phone(demo_run):
    with open_page() as page, open_report(page, demo_run) as report:
        maps = report.locator("section", has_text="Where the decoder looked").first
        assert f'"{" ".join(maps.locator("figcaption").all_inner_texts())}"' in maps.locator("p").inner_text()
        assert maps.locator("img").first.bounding_box()["width"] > 100
