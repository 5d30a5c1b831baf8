"""Our sides of the SVHN rows."""

from pathlib import Path

import jax
import numpy as np

from benchmarks.ours.training import stepper, train_command
from benchmarks.worker import Facts, Work
from common import config as configs
from common.training import loop
from svhn.config import Settings
from svhn.data import photos, sources
from svhn.models import decoding
from svhn.serving.predictor import build_reader
from svhn.training.job import build_job

STEPS = 40
SEVEN_CONVOLUTIONS_ACCURACY = 0.822


def crops(data: Path, folder: Path, name: str) -> None:
    (folder / "svhn").symlink_to(data / "svhn")
    load = _job(folder, name)[1].phases[0].load
    np.savez(folder / "batches.npz", **jax.tree.map(lambda *rows: np.stack(rows), *map(load, range(STEPS))))


def colour_crops(data: Path, folder: Path) -> None:
    """Also fills our cache, so that both sides start from decoded crops."""
    crops(data, folder, "svhn_crop.py:short")
    for name, split in _splits(folder).items():
        pictures = np.stack([split[row].crop().resize((48, 32)) for row in range(len(split))])
        numbers = split.column("number")
        lengths = [min(len(number), 6) for number in numbers]
        np.savez(folder / f"{name}.npz", crops=pictures, labels=np.c_[lengths, decoding.encode(numbers, 5)])


def steps(folder: Path, name: str) -> Work:
    settings, job = _job(folder, name)
    advance = stepper(job, settings, STEPS)

    def work() -> Facts:
        parameters = sum(array.size for array in jax.tree.leaves(advance().variables["params"]))
        return {"examples": STEPS * settings.batch_size, "parameters": parameters}

    return work


def short(folder: Path) -> Work:
    def work() -> Facts:
        cost, results = train_command("svhn", "svhn_crop.py:short", (folder / "svhn").resolve())
        accuracies = {split: scores["sequence_accuracy"] for split, scores in results.items()}
        return cost | accuracies | {"reached": accuracies["test"] >= SEVEN_CONVOLUTIONS_ACCURACY}

    return work


def _splits(folder: Path) -> dict[str, photos.Photos]:
    return photos.partition(sources.prepare(str((folder / "svhn").resolve()), True, 1), folds=0, fold=0)


def _job(folder: Path, name: str) -> tuple[Settings, loop.Job]:
    settings = configs.load(name, {"data.synthetic_pool": "500"}, Settings)  # a step is the same work
    return settings, build_job(settings, build_reader(settings), _splits(folder))
