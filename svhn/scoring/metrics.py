"""The scores of a list of readings, which are always given together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from common.runs.uncertainty import Confidences, Hits, calibration_error
from svhn.data.photos import Label
from svhn.models import decoding
from svhn.models.readers.base import Reading


def hits(truths: Sequence[str], readings: Sequence[str]) -> Hits:
    """Only a number can be right: no reading is wrong, and so is the flag that a number is too long."""
    return np.array([reading == truth for truth, reading in zip(truths, readings, strict=True)])


def true_claims(truths: Sequence[str], readings: Sequence[str], max_digits: int) -> Hits:
    """What a confidence is about: the right number, or the flag on a number that is past the limit."""
    return hits(truths, readings) | (flagged(readings) & [len(truth) > max_digits for truth in truths])


def flagged(readings: Sequence[str]) -> Hits:
    return np.array([reading.endswith(decoding.TOO_LONG) for reading in readings])


def score(
    truths: Sequence[str], readings: Sequence[str], confidences: Confidences, max_digits: int
) -> dict[str, Any]:
    correct, too_long = hits(truths, readings), flagged(readings)
    slots, lengths = decoding.encode(truths, max_digits), np.array([len(truth) for truth in truths])
    right_slots = decoding.encode(readings, max_digits) == slots
    right_slots[too_long & (lengths > max_digits)] = False  # or flagging every number could score 100%
    coverage, accuracy = coverage_curve(correct, confidences * ~too_long)
    return {
        "sequence_accuracy": float(correct.mean()),
        "slot_accuracy": float(right_slots.mean()),
        "slot_floor": float((slots == decoding.BLANK).mean()),
        "coverage_at_98": float(coverage[accuracy >= 0.98].max(initial=0)),
        "calibration_error": calibration_error(true_claims(truths, readings, max_digits), confidences),
        "no_number": float(np.mean([not reading for reading in readings])),
        "too_long": float(too_long.mean()),
        "past_limit": float((lengths > max_digits).mean()),
        "accuracy_by_length": {str(n): float(correct[lengths == n].mean()) for n in np.unique(lengths)},
    }


def score_search(labels: Sequence[Sequence[Label]], found: Sequence[Sequence[Reading]]) -> dict[str, float]:
    """A reading is right if it has a true number's digits, and its middle in that box. Each counts once."""
    right = given = 0
    for truths, readings in zip(labels, found, strict=True):
        left = list(truths)
        for reading in readings:
            middle = np.reshape(reading.box or (), (2, 2)).mean(axis=0)
            given += not reading.number.endswith(decoding.TOO_LONG)
            for index, (number, box) in enumerate(left):
                if number == reading.number and (box[:2] <= middle).all() and (middle <= box[2:]).all():
                    del left[index]
                    break
        right += len(truths) - len(left)
    return {"precision": right / max(given, 1), "recall": right / sum(map(len, labels))}


def coverage_curve(correct: Hits, confidences: Confidences) -> tuple[np.ndarray, np.ndarray]:
    """For each threshold from high to low, the share of photos that reach it and the accuracy on those."""
    order = np.argsort(-confidences)
    # A threshold cannot part equal confidences.
    kept = 1 + np.flatnonzero(np.diff(confidences[order], append=-1))
    return kept / len(order), np.cumsum(correct[order])[kept - 1] / kept
