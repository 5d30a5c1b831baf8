"""Our sides of the MNIST rows. They start from arrays in memory, and their scoring is not timed."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks.worker import Facts, Work
from common import config as configs
from common.runs import run
from common.training import loop
from mnist.config import Settings
from mnist.data import sources
from mnist.data.sources import Digits
from mnist.models import classifier
from mnist.solvers import ridge, svm
from mnist.solvers.linear import one_against_rest
from mnist.training import job, solving

CLASSES = 10
GOALS = {"mlp": 0.9799, "cnn": 0.99}  # the test accuracies at which the peers stop


def digits(data: Path, folder: Path) -> None:
    (folder / "mnist").symlink_to(data / "mnist")
    *_, test, whole = _splits(folder)
    labels = {"train_labels": whole.labels, "test_labels": test.labels}
    np.savez(folder / "digits.npz", train=whole.pictures, test=test.pictures, **labels)


def ridge_fit(folder: Path) -> Work:
    return _linear(folder, lambda pixels, targets: ridge.fit(pixels, targets, 1.0))


def svm_fit(folder: Path) -> Work:
    return _linear(folder, lambda pixels, targets: svm.fit(pixels, targets, 1.0).model)


def solve(folder: Path, method: str) -> Work:
    """All that `train` computes: features, the choice of lambda on validation pictures, and the refit."""
    config, (train, validation, test, _) = Settings.defaults_for({"method": method}), _splits(folder)
    scorer = classifier.scorer(config, CLASSES, [])
    return _timed(
        lambda: solving.solve(config, train, validation, CLASSES).variables,
        lambda variables: classifier.score_all(scorer, variables, test.pictures),
        test,
    )


def short(folder: Path, method: str) -> Work:
    """A schedule fixed beforehand, with its validation and checkpoints."""
    config = configs.load(f"mnist_{method}.py:short", {}, Settings)
    train, validation, test, _ = _splits(folder)
    hidden = list(config.mlp.hidden) if method == "mlp" else []
    scorer = classifier.scorer(config, CLASSES, hidden)

    def fit() -> run.Variables:
        with tempfile.TemporaryDirectory() as scratch, run.start(config, Path(scratch), {"data": ""}) as new:
            return loop.fit(job.build(config, train, validation, CLASSES, hidden), new)

    return _timed(
        fit, lambda variables: classifier.score_all(scorer, variables, test.pictures), test, GOALS[method]
    )


def _splits(folder: Path) -> tuple[Digits, Digits, Digits, Digits]:
    """Train, validation, test, and the first two together."""
    prepared = sources.prepare(str((folder / "mnist").resolve()))
    train, validation, test = (sources.decode(prepared[split]) for split in ("train", "validation", "test"))
    return train, validation, test, Digits(*map(np.concatenate, zip(train, validation, strict=True)))


def _linear(folder: Path, fit: Callable[..., Any]) -> Work:
    *_, test, whole = _splits(folder)
    pixels, unseen = (x.pictures.reshape(len(x.labels), -1).astype(np.float32) / 255 for x in (whole, test))
    return _timed(
        lambda: fit(pixels, one_against_rest(whole.labels, CLASSES)), lambda model: model.scores(unseen), test
    )


def _timed(fit: Callable[[], Any], score: Callable[[Any], Any], test: Digits, goal: float = 0) -> Work:
    def work() -> Facts:
        start = time.perf_counter()
        model = jax.block_until_ready(fit())
        seconds = time.perf_counter() - start
        accuracy = float(np.mean(np.argmax(score(model), 1) == test.labels))
        return {"seconds": seconds, "accuracy": accuracy} | ({"reached": accuracy >= goal} if goal else {})

    return work
