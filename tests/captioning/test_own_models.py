"""The code and the commands of docs/own-models.md, and what people's own parts must not get away with."""

import json
import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

import jax
import numpy as np
import pytest
import requests
from safetensors.numpy import save_file

import captioning
from captioning.config import Settings
from captioning.data import scenes
from captioning.models import saved
from captioning.models.encoders import weights
from captioning.models.encoders.spec import declared
from captioning.models.features import Extractor, FrozenEncoder
from common.errors import UserError
from common.nn.compute import PLAIN

PAGE = (Path(__file__).parents[2] / "docs/own-models.md").read_text()
CODE, SHELL = (re.search(f"```{kind}\n(.*?)```", PAGE, re.DOTALL)[1] for kind in ("python", "sh"))
TRAIN, PREDICT, APP = (shlex.split(line)[2:] for line in SHELL.replace("\\\n", "").splitlines())


@pytest.fixture
def define(monkeypatch):
    def run(code=CODE):
        monkeypatch.setitem(sys.modules, "my_models", module := ModuleType("my_models"))
        exec(code, vars(module))

    return run


def test_the_pages_models_train_resume_predict_and_serve(
    command, command_here, define, tmp_path, monkeypatch, caplog
):
    (tmp_path / "my_models.py").write_text(CODE)
    scenes.draw(scenes.scene("new", 0)).save(tmp_path / "photo.jpg")
    shorter = ["data.demo_scenes=500", "epochs=2", "optimizer.schedule=constant"]
    done = command(*TRAIN, *(f"--config.{flag}" for flag in shorter), cwd=tmp_path)
    assert done.returncode == 0, done.stderr

    run = tmp_path / "runs/mine"
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match="--import=my_models"):
        captioning.load(run / "model")
    assert "my_models" not in sys.modules

    define()
    with caplog.at_level("INFO", "optotype"):
        results, model = captioning.fit(run / "config.json", run, epochs=12)
    assert "Resuming from step 30 of 180" in caplog.text
    assert results["test"]["cider"] > 1.5 * results["test"]["cider_shuffled"]
    assert model.weights["params"]["encoder"]["patches"]["bias"].shape == (64,)

    (row,) = model.predict(tmp_path / "photo.jpg")
    monkeypatch.chdir(tmp_path)
    assert json.loads(command_here(*PREDICT).stdout)["caption"] == row["caption"]
    with command(*APP, cwd=tmp_path, wait=False) as server:
        try:
            url = json.loads("".join(server.stdout.readline() for _ in range(3)))["url"]
            (served,) = requests.post(f"{url}predict", (tmp_path / "photo.jpg").read_bytes()).json()
        finally:
            server.terminate()
    assert served["caption"] == row["caption"]


def test_an_edit_to_a_frozen_encoder_gives_it_new_cached_features(define, tmp_path):
    tensors = {"patches.weight": np.ones((32, 3, 8, 8), np.float32), "patches.bias": np.ones(32, np.float32)}
    save_file(tensors, tmp_path / "model.safetensors")

    def key(code):
        define(code)
        spec, params, source, _ = weights.pretrained("my_models:Patches", str(tmp_path))
        return FrozenEncoder(Extractor(spec, 0, PLAIN), params, source.fingerprint).encoding.key[0]

    edits = [CODE, CODE.replace("patches.max", "patches.mean"), CODE + "# a remark"]
    first, edited, same = map(key, edits)
    assert first == same != edited


def test_mistakes_in_a_part_are_named(define):
    define(CODE.replace("nn.relu(nn.Conv", "nn.BatchNorm(False)(nn.Conv"))
    with pytest.raises(UserError, match="has batch_stats"):
        jax.eval_shape(declared("my_models:Patches").initialize, jax.random.key(0))
    for changes, message in [
        ({"decoder": "my_models:RunningSum", "options.deep": 2}, "do not suit .*'deep'"),
        ({"decoder": "my_models:Patches"}, "not a subclass"),
        ({"decoder": "transformers"}, "one of recurrent, transformer"),
    ]:
        with pytest.raises(UserError, match=message):
            saved.build_decoder(Settings().updated({"model": changes}), 9)
