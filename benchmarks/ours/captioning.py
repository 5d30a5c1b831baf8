"""Our sides of the captioning rows, on Flickr8k."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
from huggingface_hub.constants import HF_HUB_CACHE

from benchmarks.command import measure
from benchmarks.ours.training import stepper, train_command
from benchmarks.worker import Facts, Work
from captioning.config import Settings
from captioning.data import inputs, sources
from captioning.models import saved
from captioning.models.encoders import weights
from captioning.models.encoders.spec import declaration
from captioning.models.features import FrozenEncoder
from captioning.scoring import evaluation
from captioning.text import corpus, vocabulary
from captioning.training import job
from common import config as configs
from common.data import hub
from common.data.dataset import Dataset
from common.runs.folder import Folder

TUTORIAL_CIDER = 0.372
TUTORIAL = {
    "optimizer.name": "adam",
    "average_decay": "0",
    "encoder.views": "0",
    "data.min_count": "4",
    "data.max_words": "40",
}


def tutorial(folder: Path) -> tuple[Settings, Dataset, corpus.Corpus, FrozenEncoder]:
    settings = configs.load("resnet_lstm.py", TUTORIAL, Settings)
    data = sources.prepare(str((folder / "flickr8k").resolve()), settings.data)
    written = data["train"].column("captions")
    texts = corpus.build(written, vocabulary.learn(written, settings.data.min_count), settings.data.max_words)
    spec, params, source, _ = weights.pretrained("resnet50")
    assert source
    frozen = FrozenEncoder(
        saved.build_model(settings, spec, texts.tokenizer).extractor, params, source.fingerprint
    )
    return settings, data, texts, frozen


def captions(data: Path, folder: Path) -> None:
    """The peer gets our tokens, so that both sides learn the same number of words."""
    (folder / "flickr8k").symlink_to(data / "flickr8k")
    (folder / "resnet50.safetensors").symlink_to(hub.locate(declaration("resnet50").weights).path)
    (folder / "photo.jpg").symlink_to(min((data / "flickr8k").rglob("*.jpg")))
    _, _, texts, _ = tutorial(folder)
    tokens, _ = texts.padded(np.arange(len(texts.lengths)), texts.max_words + 1)
    np.savez(folder / "captions.npz", tokens=tokens, pictures=texts.pictures)
    (folder / "words.json").write_text(json.dumps(texts.tokenizer.words))


def features(data: Path, folder: Path) -> None:
    captions(data, folder)
    _, prepared, _, frozen = tutorial(folder)
    for name in ("train", "validation"):
        load = inputs.for_evaluation(prepared[name], frozen.extractor.spec, frozen.encoding)
        np.save(folder / f"{name}.npy", load(np.arange(len(prepared[name])))["pooled"].astype(np.float32))


def trained(data: Path, folder: Path) -> None:
    """Decoding stops when its captions end, so it needs a model that has learned their lengths."""
    features(data, folder)
    settings = TUTORIAL | {"data.source": data / "flickr8k", "data.max_words": 20, "epochs": 2}
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    run = Path("runs/benchmark_tutorial").absolute()  # kept, since two rows need it
    command = [sys.executable, "-m", "captioning.train", "--config=resnet_lstm.py", f"--workdir={run}"]
    subprocess.run(command + flags, stdout=sys.stderr, check=True)
    (folder / "run").symlink_to(run)


def to_the_tutorials_score(folder: Path, start: str) -> Work:
    """From `photos`, the cache starts empty but for the pretrained weights."""

    def work() -> Facts:
        with tempfile.TemporaryDirectory() as cache:
            empty = {"XDG_CACHE_HOME": cache, "HF_HUB_CACHE": HF_HUB_CACHE}
            environment = os.environ | (empty if start == "photos" else {})
            cost, results = train_command(
                "captioning", "quick.py", (folder / "flickr8k").resolve(), environment
            )
        cider = results["validation"]["cider"]
        return cost | {"cider": cider, "reached": cider >= TUTORIAL_CIDER}

    return work


def epoch(folder: Path) -> Work:
    settings, data, texts, frozen = tutorial(folder)
    model = saved.build_model(settings, frozen.extractor.spec, texts.tokenizer)
    work = job.build_job(settings, data, texts, model, frozen.params, frozen, None)
    advance = stepper(work, settings, work.phases[0].plan.steps_per_epoch)
    return lambda: {"steps_so_far": int(advance().step)}


def decode(folder: Path) -> Work:
    run = Folder.open(folder / "run", Settings)
    stored, data = saved.read(run.model), sources.prepare(run.settings.data.source, run.settings.data)
    evaluator = evaluation.Evaluator(data["validation"], stored.model, stored.vocabulary, stored.frozen)
    variables = jax.block_until_ready(stored.variables)
    return lambda: {"mean_words": np.mean([len(caption.ids) for caption in evaluator.caption(variables)])}


def one_photo(folder: Path) -> Work:
    return lambda: measure("captioning.predict", f"--workdir={folder / 'run'}", folder / "photo.jpg")[0]
