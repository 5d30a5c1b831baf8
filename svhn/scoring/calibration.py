"""Platt scaling: from a reading's evidence to the probability that it is right."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

_PULL = 1.0  # towards the network's own probability; it matters only for a few dozen photos


def fit(evidence: Sequence[Sequence[float]], correct: ArrayLike) -> list[float]:
    """A bias and a weight for each kind of evidence, the first of which is the network's own log-odds."""
    from scipy.optimize import minimize  # slow to import, and `predict` does not need it

    known = [index for index, row in enumerate(evidence) if row]
    if not known:
        return [0.0, 1.0]
    inputs = np.array([[1.0, *evidence[index]] for index in known])
    targets = np.asarray(correct, float)[known]
    start = np.eye(inputs.shape[1])[1]

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, distance = inputs @ weights, weights - start
        loss = (np.logaddexp(0, logits) - targets * logits).sum() + _PULL * distance @ distance / 2
        return loss, inputs.T @ (expit(logits) - targets) + _PULL * distance

    return minimize(objective, start, jac=True, method="L-BFGS-B").x.tolist()


def confidence(weights: Sequence[float], evidence: Sequence[float]) -> float:
    """Without evidence nothing was read, and the confidence is 0."""
    if not evidence:
        return 0.0
    return float(expit(sum(weight * value for weight, value in zip(weights, [1.0, *evidence], strict=False))))
