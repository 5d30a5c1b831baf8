"""configs/smolvlm.py on a tiny random model."""

import filecmp
import json
import shutil
from dataclasses import replace
from pathlib import Path

import huggingface_hub.constants
import jax
import numpy as np
import pytest
from safetensors.numpy import load_file

import captioning
from captioning.config import Settings
from captioning.data import scenes
from captioning.models.smolvlm import SmolVLM
from captioning.task import TASK
from common import config as configs
from common.data import hub
from common.errors import UserError
from common.runs.folder import Folder
from tests.captioning.smolvlm import cases

SETTINGS = {
    "data.source": "demo",
    "data.demo_scenes": 64,
    "data.limit": 48,
    "data.buckets": 1,
    "data.max_words": 10,
    "epochs": 2,
    "precision": "float32",
    "optimizer.learning_rate": 0.03,
    "self_critical.epochs": 0.15,
    "log.every_steps": 1,
    "log.checkpoint_steps": 20,
}
pytestmark = pytest.mark.usefixtures("unoptimised")
PICTURES = [scenes.draw(scenes.scene("new", n)) for n in range(2)]


def train(tiny, folder, **changes):
    settings = {key: str(value) for key, value in (SETTINGS | {"encoder.weights": tiny} | changes).items()}
    return TASK.train(configs.load("configs/smolvlm.py", settings, Settings), folder)


def history(folder, name):
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [row[name] for row in rows if name in row]


@pytest.fixture(scope="module")
def run(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapter")
    train(tiny, folder)
    return folder


def test_only_the_adapter_learns_and_is_kept(run):
    losses = history(run, "cross_entropy")
    assert len(losses) == 2 * 48 // 4 and losses[-1] < losses[0] - 1.5
    assert len(history(run, "reward")) == 2
    assert load_file(run / "model/model.safetensors").keys() == cases.tiny_adapter().keys()


def test_it_resumes_exactly(tiny, run, tmp_path, monkeypatch):
    from common.training.checkpoints import Checkpoints

    def save_then_fail(self, step, state, save=Checkpoints.save):
        save(self, step, state)
        raise InterruptedError

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(Checkpoints, "save", save_then_fail)
        train(tiny, tmp_path)
    assert len(history(tmp_path, "loss")) == 20
    train(tiny, tmp_path)
    assert history(tmp_path, "loss") == history(run, "loss")
    jax.tree.map(
        np.testing.assert_array_equal, *(load_file(f / "model/model.safetensors") for f in (run, tmp_path))
    )


def test_two_devices_take_the_same_steps(tiny, run, tmp_path, command):
    changes = SETTINGS | {"encoder.weights": tiny, "self_critical.epochs": 0}
    flags = [f"--config.{key}={value}" for key, value in changes.items()]
    done = command(
        "captioning.train",
        "--config=configs/smolvlm.py",
        f"--workdir={tmp_path}",
        *flags,
        JAX_NUM_CPU_DEVICES="2",
    )
    assert done.returncode == 0 and "2 x cpu" in done.stderr, done.stderr
    np.testing.assert_allclose(history(tmp_path, "cross_entropy"), history(run, "cross_entropy"), rtol=5e-3)


def test_frozen_weights_from_a_disk_travel_with_the_model(run, tmp_path):
    TASK.export(run, tmp_path / "copy")
    assert captioning.load(tmp_path / "copy").predict(PICTURES) == captioning.load(run).predict(PICTURES)
    shutil.copy(
        Path(cases.write_tiny(tmp_path / "other", seed=1), "model.safetensors"),
        tmp_path / "copy/base.model.safetensors",
    )
    with pytest.raises(UserError, match="missing or damaged"):
        captioning.load(tmp_path / "copy")


def test_a_model_keeps_the_prompt_that_it_was_trained_with(run, tmp_path):
    folder = Folder.open(shutil.copytree(run / "model", tmp_path / "model"), Settings)
    base = SmolVLM.named_by(folder)
    replace(base, prompt="a red <image> square").name_in(folder)
    tokenizer = captioning.load(folder.path).tokenizer
    assert tokenizer.decode(tokenizer.prompt) == "a red square"


def test_onnx_is_refused_before_any_conversion(run):
    with pytest.raises(UserError, match="cannot be exported to ONNX"):
        captioning.load(run).graph()


def test_the_hubs_weights_are_named_and_checked(tiny, run, tmp_path, monkeypatch):
    """With a hub's cache that has the newest revision alone, and no network."""
    repository = tmp_path / "hub/models--some--model"
    snapshot = shutil.copytree(tiny, repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    model = shutil.copytree(run / "model", tmp_path / "model", ignore=shutil.ignore_patterns("base.*"))
    folder, source = Folder.open(model, Settings), hub.locate("some/model")
    SmolVLM(hub.Weights(source.files, source.name, "b" * 40, source.fingerprint)).name_in(folder)
    assert [file.name for file in model.glob("base.*")] == ["base.json"]
    assert captioning.load(model).predict(PICTURES) == captioning.load(run).predict(PICTURES)
    whole = TASK.export(model, tmp_path / "whole", frozen_weights=True)
    cases.write_tiny(snapshot, seed=1)
    assert captioning.load(whole).predict(PICTURES) == captioning.load(run).predict(PICTURES)
    with pytest.raises(UserError, match="some/model"):
        captioning.load(model)


def test_fine_tuning_keeps_names_as_they_are_spelt_and_rehearsal_holds_other_subjects(run, tmp_path):
    for n in range(10):
        scenes.draw(scenes.scene("new", n)).save(tmp_path / f"{n}.png")
    rows = [f"{n}.png,iQ red,{'train' if n < 8 else 'val'}" for n in range(10)]
    (tmp_path / "captions.csv").write_text("\n".join(["image,caption,split", *rows]))
    drifts = {}
    for weight in (1e-6, 100):
        changes = {"data__source": tmp_path / "captions.csv", "optimizer__learning_rate": 0.03}
        folder = tmp_path / f"run{weight}"
        _, model = captioning.fit("configs/fine_tune.py", folder, init_from=run, rehearsal=weight, **changes)
        drifts[weight] = history(folder, "drift")[-1]
        if weight < 1:
            assert model.predict(tmp_path / "0.png")[0]["caption"] == "iQ red"
    assert drifts[100] < drifts[1e-6] / 3
    assert (model.folder.settings.batch_size, model.folder.settings.epochs) == (4, 16)
    assert model.folder.settings.no_repeat_ngram == 6  # these words take two tokens each
    assert filecmp.cmp(*(each / "model/subjects.safetensors" for each in (run, folder)), shallow=False)


@pytest.mark.parametrize(("key", "value"), [("encoder.name", "siglip"), ("encoder.train", True)])
def test_settings_that_cannot_work_are_refused(tiny, tmp_path, key, value):
    with pytest.raises(UserError, match=key):
        train(tiny, tmp_path, **{key: value})
