"""Model folders and `evaluate`, on the quickest task."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from huggingface_hub import constants
from PIL import Image

import mnist
from common.errors import UserError
from common.system import cache
from common.training import loop
from mnist import task
from mnist.config import default_config
from tests.model_hub import model_hub

TEXTURES = np.random.default_rng(99).integers(100, size=(2, 8, 8))


def write_pictures(folder, numbers):
    for number in numbers:
        (folder / str(number % 2)).mkdir(parents=True, exist_ok=True)
        pixels = TEXTURES[number % 2] + np.random.default_rng(number).integers(150, size=(8, 8))
        Image.fromarray(np.uint8(pixels)).save(folder / str(number % 2) / f"{number}.png")
    return folder


def train(source, workdir, method="ridge", **changes):
    config = default_config(method)
    config.data.source = str(source)
    config.update(changes)
    return task.train(config, str(workdir))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    train(write_pictures(folder / "album", range(60)), folder / "run")
    return folder


@pytest.fixture
def run(original, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(original / "run", tmp_path / "run")


def test_fit_takes_a_file_and_overrides_and_gives_the_model(original, tmp_path):
    album, config = original / "album", "configs/mnist_ridge.py"
    results, model = mnist.fit(config, tmp_path / "run", seed=3, data__source=album)
    assert results == json.loads((tmp_path / "run/results.json").read_text())
    assert (model.settings.seed, model.settings.name) == (3, "mnist_ridge") and "mnist_ridge" in repr(model)
    assert model.weights.keys() == mnist.load(original / "run").weights.keys()
    rows = model.predict(album)
    assert [row["file"] for row in rows] == [str(path) for path in sorted(album.glob("*/*"))]
    assert mnist.fit(config, tmp_path / "run", seed=3, data={"source": album}).results == results
    with pytest.raises(UserError, match=r"no setting config\.sed"):
        mnist.fit(config, tmp_path / "other", sed=3)
    with pytest.raises(UserError, match=r"config\.seed is '3'"):
        mnist.fit(default_config("ridge"), tmp_path / "other", seed="3")


def test_an_exported_folder_is_the_model_alone_and_replaces_nothing(original, run, tmp_path):
    (run / "model" / "my notes.txt").write_text("private")
    exported = task.TASK.export(run, tmp_path / "deep" / "out")
    assert {path.name for path in run.glob("model/*")} - {path.name for path in exported.iterdir()} == {
        "my notes.txt"
    }
    assert mnist.load(exported).predict(original / "album") == mnist.load(run).predict(original / "album")
    with pytest.raises(UserError, match="already holds something"):
        task.TASK.export(run, run / "model")
    (run / "model" / "classifier.json").unlink()
    with pytest.raises(UserError, match=r"has no classifier\.json"):
        task.TASK.export(run, tmp_path / "deep" / "broken")
    assert [*(tmp_path / "deep").iterdir()] == [exported]


def test_exporting_to_a_folder_that_exists_writes_nothing_beside_it(run, tmp_path):
    (mount := tmp_path / "root" / "mount").mkdir(parents=True)
    (mount / ".DS_Store").touch()
    os.utime(mount.parent, (0, 0))
    assert mnist.load(task.TASK.export(run, mount)).settings.method == "ridge"
    assert mount.parent.stat().st_mtime == 0 and [*mount.glob(".*")] == [mount / ".DS_Store"]


def test_an_unfinished_run_is_exported_with_its_terms_and_no_scores(original, tmp_path, monkeypatch):
    """This one was finished once, and then made longer."""
    small = {"mlp": {"hidden": (4,)}, "optimizer": {"schedule": "constant"}}
    train(original / "album", tmp_path / "run", "mlp", epochs=1, **small)
    monkeypatch.setattr(loop, "fit", lambda *_: sys.exit())
    with pytest.raises(SystemExit):
        train(original / "album", tmp_path / "run", "mlp", epochs=2, **small)
    (tmp_path / "run/model/terms.json").write_text('["For research only."]')
    card = (task.TASK.export(tmp_path / "run", tmp_path / "out") / "README.md").read_text()
    assert "had not finished" in card and "accuracy" not in card and "For research only." in card


def test_a_model_on_the_hub_is_fetched_from_one_commit_and_then_works_offline(
    original, tmp_path, monkeypatch
):
    model, album = original / "run" / "model", original / "album"
    first = {path.name: path.read_bytes() for path in model.iterdir()} | {"setup.py": b"raise SystemExit"}
    commits = {"a" * 40: first, "b" * 40: first | {"README.md": b"newer"}}
    with model_hub("ada/digits", commits, monkeypatch, tmp_path):
        newest, pinned = mnist.load("hf://ada/digits"), mnist.load(f"hf://ada/digits@{'a' * 40}")
        for address in ("hf://ada/absent", "hf://ada/digits@absent", "hf://ada", "hf://ada/digits/../x"):
            with pytest.raises(UserError, match=r"Could not get|not a model on the hub"):
                mnist.load(address)
    assert (newest.folder.path / "README.md").read_text() == "newer"
    assert {path.name: path.read_bytes() for path in pinned.folder.path.iterdir()} == {
        path.name: path.read_bytes() for path in model.iterdir()
    }
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for address in ("hf://ada/digits", f"hf://ada/digits@{'a' * 40}"):
        assert mnist.load(address).predict(album) == mnist.load(model).predict(album)


def test_the_model_folder_works_alone_and_gives_nothing_private_away(original, run, tmp_path):
    model = shutil.move(run / "model", tmp_path / "for a colleague")
    pictures = sorted(original.glob("album/*/*.png"))
    assert mnist.load(model).predict(pictures) == mnist.load(original / "run").predict(pictures)
    names = {
        "manifest.json",
        "config.json",
        "model.safetensors",
        "classifier.json",
        "terms.json",
        "README.md",
    }
    assert {path.name for path in model.iterdir()} == names
    fingerprint = json.loads((run / "manifest.json").read_text())["fingerprints"]["data"]
    for path in [*model.iterdir(), run / "report.html"]:
        assert not any(text.encode() in path.read_bytes() for text in (original.name, fingerprint)), path
    card = (model / "README.md").read_text()
    assert all(text in card for text in ("`album`", "| accuracy |", "## Terms"))

    scores = task.evaluate(model, source=original / "album")["test"]
    assert (scores["images"], scores["images_trained_on"]) == (60, None)
    assert {path.name for path in model.iterdir()} == names
    with pytest.raises(UserError, match="Give a --source"):
        task.evaluate(model)
    with pytest.raises(UserError, match="something other than a run"):
        train(original / "album", model)


def test_a_models_digest_follows_every_setting_but_not_its_place(run):
    first = mnist.load(run).folder.digest()
    assert mnist.load(run / "model").folder.digest() == first
    settings = json.loads((run / "model/config.json").read_text())
    (run / "model/config.json").write_text(json.dumps(settings | {"name": "incidental"}))
    assert mnist.load(run / "model").folder.digest() != first


def test_the_model_folder_has_every_setting(run):
    stored = json.loads((run / "model/config.json").read_text())
    assert stored.keys() == default_config("ridge").to_dict().keys() and len(stored["ridge"]["lambdas"]) == 50


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("manifest.json", '{"format": "optotype-model", "format_version": 99}', "newer optotype"),
        ("manifest.json", "[]", "not a run folder or a model folder|damaged"),
        ("config.json", '{"task": "mnist", "method": "ridge", "seed": "x"}', "config.seed"),
        ("config.json", '{"task": "svhn"}', "for the task svhn"),
        ("config.json", "{", "damaged"),
    ],
)
def test_a_damaged_model_folder_gets_a_message(run, name, content, message):
    (run / "model" / name).write_text(content)
    with pytest.raises(UserError, match=message):
        mnist.load(run / "model")


@pytest.mark.parametrize("anywhere", [False, True])
def test_a_read_only_run_is_still_scored(run, tmp_path, monkeypatch, anywhere):
    write = cache.write_atomically

    def refusing(path, content):
        if path.is_relative_to(tmp_path if anywhere else run):
            raise PermissionError(13, "Permission denied")
        write(path, content)

    monkeypatch.setattr(cache, "write_atomically", refusing)
    assert task.evaluate(run)["test"] == json.loads((run / "results.json").read_text())["test"]
    assert bool(list(tmp_path.glob("runs/evaluations/mnist-*/test-*/report.html"))) != anywhere


def test_models_of_one_name_keep_their_own_evaluations_whatever_the_name(original, run, tmp_path):
    settings = json.loads((run / "model/config.json").read_text()) | {"name": str(tmp_path / "elsewhere")}
    for seed in (1, 2):
        (run / "model/config.json").write_text(json.dumps(settings | {"seed": seed}))
        task.evaluate(run / "model", source=original / "album")
    assert len([*tmp_path.glob("runs/evaluations/*/test-*/results.json")]) == 2
    assert not [*tmp_path.glob("elsewhere*")]


def test_a_workdir_that_checkpoints_cannot_use_is_refused_before_training(original, tmp_path):
    with pytest.raises(UserError, match="need a UTF-8 path"):
        train(original / "album", tmp_path / os.fsdecode(b"caf\xe9"), "mlp", epochs=1, mlp={"hidden": (4,)})


def test_data_that_was_split_anew_is_scored_without_the_pictures_trained_on(tmp_path):
    album = write_pictures(tmp_path / "album", range(60))
    trained = train(album, tmp_path / "run")
    with (album / "split.csv").open("w") as table:
        splits = ["train"] * 6 + ["validation"] * 4 + ["test"] * 50
        table.write("image,label,split\n")
        table.writelines(f"{n % 2}/{n}.png,{n % 2},{split}\n" for n, split in enumerate(splits))
    with pytest.raises(UserError, match="has changed since"):
        task.evaluate(tmp_path / "run")
    scores = task.evaluate(tmp_path / "run", "test", album)["test"]
    assert 0 < scores["images"] <= trained["test"]["images"] and scores["images_trained_on"] == 0


def test_a_first_format_run_is_not_scored_once_its_pictures_are_read_differently(tmp_path):
    album, run = write_pictures(tmp_path / "album", range(60)), tmp_path / "run"
    train(album, run)
    shutil.copytree(
        run / "model", run, ignore=lambda *_: ["manifest.json", "config.json"], dirs_exist_ok=True
    )
    manifest = json.loads((run / "manifest.json").read_text())
    (run / "manifest.json").write_text(json.dumps(manifest | {"format_version": 1}))
    (album / "0/0.png").unlink()
    assert task.evaluate(run, "test", album)["test"]["images_trained_on"] == 0
    for path in album.glob("*/*"):  # as a colour profile does, which that format ignored
        Image.open(path).point(lambda level: level + 1).save(path)
    with pytest.raises(UserError, match="Only 0% of the pictures"):
        task.evaluate(run, "test", album)


def test_a_small_set_takes_the_same_steps_on_any_number_of_devices(original, command, tmp_path):
    train(original / "album", tmp_path / "one", "mlp", epochs=2, mlp={"hidden": (4,)})
    flags = [f"--config={tmp_path / 'one/config.json'}", f"--workdir={tmp_path / 'many'}"]
    done = command("mnist.train", *flags, JAX_NUM_CPU_DEVICES="16")
    assert done.returncode == 0, done.stderr
    one, many = (task.TASK.open(tmp_path / name).model for name in ("one", "many"))
    assert one.notes()["step"] == many.notes()["step"]
    for name, layer in one.load_arrays()["params"].items():
        np.testing.assert_allclose(many.load_arrays()["params"][name]["kernel"], layer["kernel"], atol=1e-6)


@pytest.mark.parametrize("verb", ["evaluate", "predict"])
def test_a_deterministic_run_is_also_used_deterministically(run, monkeypatch, verb):
    from common import cli

    stored = json.loads((run / "config.json").read_text())
    (run / "config.json").write_text(json.dumps(stored | {"deterministic": True}))
    monkeypatch.setattr(sys, "argv", [verb, f"--workdir={run}", *["a.png"] * (verb == "predict")])
    monkeypatch.setattr(cli.runtime, "start", lambda _, deterministic: sys.exit(f"asked for {deterministic}"))
    with pytest.raises(SystemExit, match="asked for True"):
        getattr(cli, verb).__wrapped__(task.TASK, "")


LIBRARY_USE = """
import logging, os, signal, sys, warnings
from PIL import Image
import jax, orbax.checkpoint, tensorflow_datasets

def state():
    return (
        Image.MAX_IMAGE_PIXELS, sys.unraisablehook, sys.excepthook, logging.getLogger("absl").level,
        logging.root.level, signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT),
        [f for f in warnings.filters if "PIL" in f[2].__module__], jax.config.jax_enable_x64,
    )

before = state()
import mnist, mnist.task, mnist.config
config = mnist.config.default_config("mlp")
config.update(epochs=1, data={"source": sys.argv[1]}, mlp={"hidden": (4,)})
mnist.task.train(config, sys.argv[2])
mnist.load(sys.argv[2]).predict(sys.argv[1] + "/0/0.png")
assert state() == before, (state(), before)
"""


@pytest.mark.slow
def test_the_library_leaves_the_process_as_it_found_it(original, tmp_path, pytestconfig):
    words = [sys.executable, "-c", LIBRARY_USE, original / "album", tmp_path / "run"]
    subprocess.run(words, check=True, env=os.environ | {"PYTHONPATH": str(pytestconfig.rootpath)})
