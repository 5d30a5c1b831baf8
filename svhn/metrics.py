"""The scores of a list of readings, which are always given together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from svhn import decoding

CALIBRATION_BINS = 15

Hits = Bool[np.ndarray, " photos"]
Confidences = Float[np.ndarray, " photos"]


def hits(truths: Sequence[str], readings: Sequence[str], max_digits: int) -> Hits:
    """A number past the limit is read rightly by being flagged. No reading at all is always wrong."""
    return np.array(
        [
            reading.endswith(decoding.TOO_LONG) if len(truth) > max_digits else reading == truth
            for truth, reading in zip(truths, readings, strict=True)
        ]
    )


def score(
    truths: Sequence[str], readings: Sequence[str], confidences: Confidences, max_digits: int
) -> dict[str, Any]:
    correct = hits(truths, readings, max_digits)
    slots, lengths = decoding.encode(truths, max_digits), np.array([len(truth) for truth in truths])
    coverage, accuracy = coverage_curve(correct, confidences)
    return {
        "sequence_accuracy": float(correct.mean()),
        "slot_accuracy": float((decoding.encode(readings, max_digits) == slots).mean()),
        "slot_floor": float((slots == decoding.BLANK).mean()),
        "coverage_at_98": float(coverage[accuracy >= 0.98].max(initial=0)),
        "calibration_error": calibration_error(correct, confidences),
        "no_number": float(np.mean([not reading for reading in readings])),
        "accuracy_by_length": {str(n): float(correct[lengths == n].mean()) for n in np.unique(lengths)},
    }


def coverage_curve(correct: Hits, confidences: Confidences) -> tuple[np.ndarray, np.ndarray]:
    """For each threshold from high to low, the share of photos that reach it and the accuracy on those."""
    order = np.argsort(-confidences)
    # A threshold cannot part equal confidences.
    kept = 1 + np.flatnonzero(np.diff(confidences[order], append=-1))
    return kept / len(order), np.cumsum(correct[order])[kept - 1] / kept


def reliability(correct: Hits, confidences: Confidences) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The count, mean confidence and accuracy of each bin of confidence that is not empty."""
    bins = np.minimum(confidences * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    _, bins, counts = np.unique(bins, return_inverse=True, return_counts=True)
    return counts, np.bincount(bins, confidences) / counts, np.bincount(bins, correct) / counts


def calibration_error(correct: Hits, confidences: Confidences) -> float:
    counts, claimed, found = reliability(correct, confidences)
    return float(np.average(abs(claimed - found), weights=counts))
