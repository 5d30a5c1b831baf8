"""From a network's probabilities to whole numbers with theirs. The empty string means no number."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

BLANK = 10  # the class for "no digit here"; classes 0 to 9 are the digits themselves
TOO_LONG = "+"  # ends a reading that has more digits than it shows

Readings = dict[str, float]


def encode(numbers: Sequence[str], slots: int) -> Int[np.ndarray, "numbers slots"]:
    """The first digits of each number, padded with blanks."""
    classes = np.full((len(numbers), slots), BLANK, np.int32)
    for row, number in zip(classes, numbers, strict=True):
        digits = [int(digit) for digit in number.removesuffix(TOO_LONG)[:slots]]
        row[: len(digits)] = digits
    return classes


def from_slots(lengths: Float[np.ndarray, " lengths"], digits: Float[np.ndarray, "slots 11"]) -> Readings:
    """The best number of each length, from heads for the length and for each digit.

    A number's probability is that of its length times those of its digits, as in Goodfellow et al.
    The last length class means more digits than there are slots.
    """
    best = "".join(map(str, digits[:, :BLANK].argmax(axis=1)))
    prefix = np.cumprod([1.0, *digits[:, :BLANK].max(axis=1)])
    readings = {best[:length]: float(lengths[length] * prefix[length]) for length in range(len(best) + 1)}
    return readings | {best + TOO_LONG: float(lengths[-1])}


def from_columns(columns: Float[np.ndarray, "columns 11"], beam: int = 12, floor: float = 1e-3) -> Readings:
    """The likely numbers under CTC, each summed over its alignments: a prefix beam search.

    Classes less probable than `floor` in a column are not followed.
    """
    # For each prefix, the probability of its paths that end in a blank, and in its last digit.
    prefixes = {"": [1.0, 0.0]}
    for column in columns.tolist():
        digits = [(str(digit), chance) for digit, chance in enumerate(column[:BLANK]) if chance >= floor]
        longer: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for prefix, (closed, running) in prefixes.items():
            longer[prefix][0] += (closed + running) * column[BLANK]
            for digit, chance in digits:
                if prefix.endswith(digit):
                    longer[prefix][1] += running * chance
                    longer[prefix + digit][1] += closed * chance
                else:
                    longer[prefix + digit][1] += (closed + running) * chance
        prefixes = dict(sorted(longer.items(), key=lambda item: -sum(item[1]))[:beam])
    return {prefix: sum(paths) for prefix, paths in prefixes.items() if any(paths)}


def from_views(views: Float[np.ndarray, "views columns 11"]) -> Readings:
    """The mean over several views of one number."""
    mean: Readings = defaultdict(float)
    for columns in views:
        for number, probability in from_columns(columns).items():
            mean[number] += probability / len(views)
    return dict(mean)


def most_probable(readings: Readings, max_digits: int) -> tuple[str, float]:
    """The best reading that has digits. All those past the limit count as one, which ends in TOO_LONG."""
    allowed = {number: chance for number, chance in readings.items() if 0 < len(number) <= max_digits}
    longer = {number: chance for number, chance in readings.items() if len(number) > max_digits}
    if longer:
        allowed[max(longer, key=longer.__getitem__)[:max_digits] + TOO_LONG] = sum(longer.values())
    return max(allowed.items(), key=lambda item: item[1], default=("", 0.0))
