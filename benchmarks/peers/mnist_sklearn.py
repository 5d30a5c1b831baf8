"""scikit-learn's classifiers on MNIST. Their scoring is not timed."""

import time
from pathlib import Path

import numpy as np
from sklearn.linear_model import RidgeClassifier, RidgeClassifierCV
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC, LinearSVC

from benchmarks.worker import Facts, Work

MLP_GOAL = 0.9799  # the report's test accuracy
MODELS = {
    "ridge": RidgeClassifier(),
    "ridge_path": RidgeClassifierCV(np.logspace(-2, 6, 50)),
    "svm": LinearSVC(),
    "kernel": SVC(),
}


def load(folder: Path, split: str, dtype: str) -> tuple[np.ndarray, np.ndarray]:
    arrays = np.load(folder / "digits.npz")
    return arrays[split].reshape(len(arrays[split]), -1).astype(dtype) / 255, arrays[f"{split}_labels"]


def fit(folder: Path, method: str, dtype: str) -> Work:
    train, test = load(folder, "train", dtype), load(folder, "test", dtype)

    def work() -> Facts:
        start = time.perf_counter()
        model = MODELS[method].fit(*train)
        return {"seconds": time.perf_counter() - start, "accuracy": model.score(*test)}

    return work


def mlp(folder: Path) -> Work:
    train, test = load(folder, "train", "float32"), load(folder, "test", "float32")

    def work() -> Facts:
        model, seconds, accuracy, epochs = MLPClassifier((546, 210, 126), random_state=0), 0.0, 0.0, 0
        while accuracy < MLP_GOAL and epochs < model.max_iter:
            start = time.perf_counter()
            model.partial_fit(*train, classes=range(10))
            seconds += time.perf_counter() - start
            accuracy, epochs = model.score(*test), epochs + 1
            model.random_state = epochs  # or `partial_fit` would repeat one shuffle in every epoch
        return {"seconds": seconds, "accuracy": accuracy, "epochs": epochs}

    return work
