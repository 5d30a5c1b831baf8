"""Times the MNIST methods beside scikit-learn and PyTorch: python -m benchmarks.mnist SOURCE [ROW ...].

Both sides start from arrays in memory. Our first call compiles, with an empty compilation cache; later ones
do not. A peer that trains in epochs is stopped at the first whose test accuracy is enough, and its scoring is
not timed. Ours runs a schedule fixed beforehand, with its validation and checkpoints timed.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from sklearn.linear_model import RidgeClassifier, RidgeClassifierCV
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC, LinearSVC

from common import allocator, cli, loop, run
from common import config as configs
from mnist import classifier, job, solving
from mnist.config import default_config
from mnist.data import sources
from mnist.data.sources import Digits
from mnist.solvers import ridge, svm
from mnist.solvers.linear import Linear, one_against_rest

CLASSES = 10
MLP_GOAL, CNN_GOAL = 0.9799, 0.99
# For a peer in another process, what `allocator.reuse_freed_memory` does for this one.
MALLOC = {"MALLOC_TRIM_THRESHOLD_": str(1 << 30), "MALLOC_MMAP_MAX_": "0", "MALLOC_ARENA_MAX": "1"}


class Data(NamedTuple):
    train: Digits
    validation: Digits
    test: Digits
    whole: Digits  # train and validation


def flat(digits: Digits, dtype: type = np.float32) -> np.ndarray:
    return digits.pictures.reshape(len(digits.labels), -1).astype(dtype) / 255


def clock(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = jax.block_until_ready(work())
    return time.perf_counter() - start, result


def row(ours: list[float], accuracy: float, peer: float, peer_accuracy: float, **more: Any) -> dict:
    compiled = statistics.median(ours[1:])
    return {
        "ours": {"first_seconds": ours[0], "seconds": compiled, "accuracy": accuracy},
        "peer": {"seconds": peer, "accuracy": peer_accuracy},
        "speedup": peer / compiled,
        "speedup_with_compilation": peer / ours[0],
        **more,
    }


def accuracy_of(scores: Any, digits: Digits) -> float:
    return float(np.mean(np.asarray(scores).argmax(1) == digits.labels))


def ridge_fit(data: Data) -> dict:
    """The peer computes in the precision of its input, so it is timed in both. Ours gets float32."""
    pixels, wide, labels = flat(data.whole), flat(data.whole, np.float64), data.whole.labels
    fits = {
        "ours": lambda: ridge.fit(pixels, one_against_rest(labels, CLASSES), 1.0),
        "float32": lambda: RidgeClassifier().fit(pixels, labels),
        "float64": lambda: RidgeClassifier().fit(wide, labels),
    }
    times, models = defaultdict(list), {}
    for name in [*fits] * 6:
        time.sleep(0.2)  # until the last fit's BLAS threads stop spinning
        seconds, models[name] = clock(fits[name])
        times[name].append(seconds)
    test = flat(data.test)
    scores, peer = models["ours"].scores(test), models["float64"]
    return row(
        times["ours"],
        accuracy_of(scores, data.test),
        statistics.median(times["float64"][1:]),
        peer.score(test, data.test.labels),
        speedup_over_float32=statistics.median(times["float32"][1:]) / statistics.median(times["ours"][1:]),
        largest_score_error=float(np.abs(scores - peer.decision_function(test)).max()),
    )


def solved(data: Data, method: str, peer: Any) -> dict:
    """All that `train` computes: features, the choice of lambda on validation pictures, and the refit."""
    config, pixels = default_config(method), flat(data.whole)
    solve = partial(solving.solve, config, data.train, data.validation, CLASSES)
    started = time.process_time()
    first, model = clock(solve)
    our_cpu = time.process_time() - started
    second, _ = clock(solve)
    scores = classifier.score_all(classifier.scorer(config, CLASSES, []), model.variables, data.test.pictures)
    started = time.process_time()
    seconds, _ = clock(partial(peer.fit, pixels, data.whole.labels))
    cpu_seconds = {"ours_with_compilation": our_cpu, "peer": time.process_time() - started}
    peer_accuracy = peer.score(flat(data.test), data.test.labels)
    return row(
        [first, second], accuracy_of(scores, data.test), seconds, peer_accuracy, cpu_seconds=cpu_seconds
    )


def svm_fit(data: Data) -> dict:
    pixels, wide, labels = flat(data.whole), flat(data.whole, np.float64), data.whole.labels
    targets = 2 * np.eye(CLASSES)[labels] - 1

    def objective(model: Linear) -> float:
        weights, bias = (np.asarray(part, np.float64) for part in model)
        hinges = np.maximum(1 - targets * (wide @ weights + bias), 0)
        return (np.sum(weights**2) + np.sum(bias**2)) / 2 + np.sum(hinges**2)

    times, fits = zip(
        *(clock(lambda: svm.fit(pixels, one_against_rest(labels, CLASSES), 1.0)) for _ in range(3)),
        strict=True,
    )
    seconds, peer = clock(lambda: LinearSVC().fit(wide, labels))
    return row(
        [*times],
        accuracy_of(fits[0].model.scores(flat(data.test)), data.test),
        seconds,
        peer.score(flat(data.test), data.test.labels),
        objective=objective(fits[0].model),
        peer_objective=objective(Linear(peer.coef_.T, peer.intercept_)),
        newton_steps=int(fits[0].steps.max()),
    )


def short_schedule(data: Data, method: str) -> tuple[list[float], float]:
    """The second run finds its code in a compilation cache, as a second `train` command does."""
    config = configs.load(f"configs/mnist_{method}.py:short", {}, default_config())
    hidden = list(config.mlp.hidden) if method == "mlp" else []

    def fit(folder: Path) -> Any:
        with run.start(config, folder, {"data": ""}) as started:
            return loop.fit(job.build(config, data.train, data.validation, CLASSES, hidden), started)

    with tempfile.TemporaryDirectory() as folder:
        times, fits = zip(*(clock(partial(fit, Path(folder) / name)) for name in "ab"), strict=True)
    scores = classifier.score_all(classifier.scorer(config, CLASSES, hidden), fits[0], data.test.pictures)
    return [*times], accuracy_of(scores, data.test)


def mlp_fit(data: Data) -> dict:
    ours = short_schedule(data, "mlp")
    peer, pixels, test = MLPClassifier((546, 210, 126), random_state=0), flat(data.whole), flat(data.test)
    seconds, accuracy, epochs = 0.0, 0.0, 0
    while accuracy < MLP_GOAL and epochs < peer.max_iter:
        seconds += clock(lambda: peer.partial_fit(pixels, data.whole.labels, classes=range(CLASSES)))[0]
        accuracy, epochs = peer.score(test, data.test.labels), epochs + 1
        peer.random_state = epochs  # or `partial_fit` would repeat one shuffle in every epoch
    return row(
        *ours, seconds, accuracy, peer_epochs=epochs, both_reached_goal=min(ours[1], accuracy) >= MLP_GOAL
    )


def cnn_fit(data: Data, python: str) -> dict:
    ours = short_schedule(data, "cnn")
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        arrays = {"train_labels": data.whole.labels, "test_labels": data.test.labels}
        np.savez(file.name, train=data.whole.pictures, test=data.test.pictures, **arrays)
        command = [python, str(Path(__file__).parent / "peers/mnist_torch.py"), file.name, str(CNN_GOAL)]
        peer = json.loads(
            subprocess.run(command, stdout=subprocess.PIPE, check=True, env=os.environ | MALLOC).stdout
        )
    return row(
        *ours,
        peer["seconds"],
        peer["accuracy"],
        peer_epochs=peer["epochs"],
        both_reached_goal=min(ours[1], peer["accuracy"]) >= CNN_GOAL,
    )


@cli.command
def main() -> None:
    parser = cli.Parser(__doc__)
    parser.add_argument("source", help="as config.data.source")
    parser.add_argument("rows", nargs="*", help="of ridge, ridge_path, svm, mlp, kernel, cnn (default: all)")
    parser.add_argument("--torch-python", default=sys.executable, help="a Python that has PyTorch")
    arguments = parser.parse_intermixed_args()
    rows = {
        "ridge": ridge_fit,
        "ridge_path": partial(solved, method="ridge", peer=RidgeClassifierCV(np.logspace(-2, 6, 50))),
        "svm": svm_fit,
        "mlp": mlp_fit,
        "kernel": partial(solved, method="kernel", peer=SVC()),
        "cnn": partial(cnn_fit, python=arguments.torch_python),
    }
    if unknown := set(arguments.rows) - set(rows):
        parser.error(f"There is no row {unknown.pop()}")
    allocator.reuse_freed_memory()
    prepared = sources.prepare(arguments.source)
    train, validation, test = (sources.decode(prepared[split]) for split in ("train", "validation", "test"))
    data = Data(train, validation, test, Digits(*map(np.concatenate, zip(train, validation, strict=True))))
    with tempfile.TemporaryDirectory() as empty:
        jax.config.update("jax_compilation_cache_dir", empty)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        for name in arguments.rows or rows:
            print(json.dumps({name: rows[name](data)}), flush=True)


if __name__ == "__main__":
    main()
