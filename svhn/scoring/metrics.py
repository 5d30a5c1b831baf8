"""The scores of a list of readings, which are always given together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from common.runs.uncertainty import Confidences, Hits, calibration_error
from svhn.models import decoding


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
