"""How far to trust a score, and a model's confidence."""

import numpy as np
from jaxtyping import Bool, Float

CALIBRATION_BINS = 15
RESAMPLES = 2000

Hits = Bool[np.ndarray, " examples"]
Confidences = Float[np.ndarray, " examples"]


def bootstrap_interval(scores: Float[np.ndarray, " examples"]) -> tuple[float, float]:
    """The 95% interval of the mean, over resampled examples."""
    random = np.random.default_rng(0)
    means = [scores[random.integers(len(scores), size=len(scores))].mean() for _ in range(RESAMPLES)]
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)


def share_interval(share: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval, which has a width even when every example is right."""
    pull = 1.96**2 / count
    centre, margin = share + pull / 2, (pull * share * (1 - share) + pull**2 / 4) ** 0.5
    return max(centre - margin, 0) / (1 + pull), (centre + margin) / (1 + pull)


def reliability(correct: Hits, confidences: Confidences) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The count, mean confidence and accuracy of each bin of confidence that is not empty."""
    bins = np.minimum(confidences * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    _, bins, counts = np.unique(bins, return_inverse=True, return_counts=True)
    return counts, np.bincount(bins, confidences) / counts, np.bincount(bins, correct) / counts


def calibration_error(correct: Hits, confidences: Confidences) -> float:
    """The mean gap between confidence and accuracy, over equally wide bins of confidence."""
    counts, claimed, found = reliability(correct, confidences)
    return float(np.average(abs(claimed - found), weights=counts))
