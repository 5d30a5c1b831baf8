"""Our side of SmolVLM's rows: the ready captioner's command, and steps of configs/smolvlm.py."""

import json
from pathlib import Path

import jax
import numpy as np

from benchmarks import command
from benchmarks.worker import Facts, Work
from captioning.config import READY_FOLDER, Settings
from captioning.data import sources, views
from captioning.models import saved
from captioning.text import corpus as corpora
from captioning.training import cross_entropy
from common.runs.folder import MODEL_FILE, Folder
from common.system import devices
from common.training import optimizers, step

STEPS = 4


def photos(data: Path, folder: Path, count: str) -> None:
    (folder / "adapter.safetensors").symlink_to(READY_FOLDER / MODEL_FILE)
    (folder / "photos").mkdir()
    for photo in sorted((data / "coco").rglob("*train2014*.jpg"))[: int(count)]:
        (folder / "photos" / photo.name).symlink_to(photo)


def predict(folder: Path) -> Work:
    def work() -> Facts:
        cost, output = command.measure("captioning.predict", folder / "photos")
        return cost | {"caption": json.loads(output.splitlines()[0])["caption"]}

    return work


def batch(data: Path, folder: Path) -> None:
    ready = Folder.open(READY_FOLDER, Settings)
    stored, settings = saved.read(ready), ready.settings
    assert stored.frozen
    split = sources.prepare(str(data / "coco"), settings.data)["train"].take(range(settings.batch_size))
    spec, captions = stored.model.extractor.spec, [each[:5] for each in split.column("captions")]
    pixels = np.stack([views.pixels(record["image"], spec.crop, spec) for record in split])
    corpus = corpora.build(captions, stored.vocabulary, settings.data.max_words)
    tokens, mask = corpus.padded(np.arange(5 * len(split)).reshape(-1, 5), corpus.lengths.max())
    features = stored.model.extractor.frozen(stored.frozen.params, pixels)
    recipe = {"rank": settings.model.rank, "learning_rate": settings.optimizer.learning_rate, "steps": STEPS}
    np.savez(folder / "batch.npz", tokens=tokens, mask=mask, **features, **recipe)


def steps(folder: Path) -> Work:
    ready, arrays = Folder.open(READY_FOLDER, Settings), dict(np.load(folder / "batch.npz"))
    stored, features = saved.read(ready), {name: arrays[name] for name in ("pooled", "grid")}
    assert stored.base
    frozen = devices.replicate_locally(stored.base.frozen_variables(transposed=True))
    optimizer = optimizers.build(ready.settings.optimizer.updated({"schedule": "constant"}), STEPS)
    variables = jax.jit(lambda key: stored.model.initialize_decoder(key, features))(jax.random.key(0))
    state = devices.replicate_locally(step.initial_state(0, variables, optimizer, 0.0))
    advance = step.compile_step(cross_entropy.loss(stored.model, 0.0), optimizer, 0, 0.0)
    inputs = devices.to_global_batch({"inputs": features, "tokens": arrays["tokens"], "mask": arrays["mask"]})

    def work() -> Facts:
        nonlocal state
        for _ in range(STEPS):
            state, scalars = advance(state, inputs, frozen)
        return {"loss": float(scalars["loss"]), "steps": STEPS, "shape": arrays["tokens"].shape}

    return work
