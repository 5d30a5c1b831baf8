"""Scores, calibration and the report's counts."""

from typing import Any

import numpy as np
from jaxtyping import Int, Shaped
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from common.runs.uncertainty import calibration_error
from mnist.models.classifier import Scores

Labels = Shaped[np.ndarray, " count"]  # whole numbers or words
Classes = Shaped[np.ndarray, " classes"]  # the label of each column of scores, ascending


def probabilities(scores: Scores, temperature: float) -> Scores:
    return softmax(scores.astype(np.float64) / temperature, axis=1)


def fit_temperature(scores: Scores, columns: Int[np.ndarray, " count"]) -> float:
    """The divisor that makes the softmax of held-out scores most likely (Guo et al., 2017).

    The targets allow for one unseen mistake, so a small set with none does not lead to certainty.
    """
    count, classes = scores.shape
    targets = (count * np.eye(classes)[columns] + 1 / classes) / (count + 1)

    def loss(log_temperature: float) -> float:
        return -np.sum(targets * log_softmax(scores.astype(np.float64) / np.exp(log_temperature), axis=1))

    return float(np.exp(minimize_scalar(loss, bounds=(-12, 12), method="bounded").x))


def summary(
    scores: Scores, labels: Labels, classes: Classes, temperature: float, one_against_rest: bool
) -> dict[str, float]:
    right = classes[scores.argmax(1)] == labels
    found = {"accuracy": float(right.mean())}
    if one_against_rest:  # the report suggests this rule in place of the highest score
        found["accuracy_closest_to_one"] = float(np.mean(classes[np.abs(scores - 1).argmin(1)] == labels))
    return found | {"calibration_error": calibration_error(right, probabilities(scores, temperature).max(1))}


def tables(scores: Scores, labels: Labels, classes: Classes, one_against_rest: bool) -> dict[str, Any]:
    """The confusion matrix, with the truth as rows, and the errors of each class's own classifier.

    A one-against-rest classifier says yes when its score is positive; a network, when its class wins.
    A label that the model never saw has a row, and a classifier that always says no.
    """
    names = np.union1d(classes, labels)
    truth, columns = np.searchsorted(names, labels), np.searchsorted(names, classes)
    confusion = np.zeros((len(names), len(names)), int)
    np.add.at(confusion, (truth, columns[scores.argmax(1)]), 1)
    says_yes = np.zeros((len(labels), len(names)), bool)
    says_yes[:, columns] = scores > 0 if one_against_rest else np.eye(len(classes))[scores.argmax(1)]
    is_so = truth[:, None] == np.arange(len(names))
    return {
        "labels": names.tolist(),
        "misclassifications": (says_yes != is_so).sum(0).tolist(),
        "false_negatives": (~says_yes & is_so).sum(0).tolist(),
        "false_positives": (says_yes & ~is_so).sum(0).tolist(),
        "confusion": confusion.tolist(),
    }
