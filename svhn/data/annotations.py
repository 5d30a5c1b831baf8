"""What is known of a photo: its numbers, and where they are. A photo is one record, however many it has."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from svhn.data import boxes


class Annotation(NamedTuple):
    """Several numbers stand in `number` with spaces between them, and then each has a single box."""

    name: str
    number: str
    digit_boxes: Float[np.ndarray, "digits 4"]  # left, top, right, bottom; may pass the photo's edge


def apart(number: str, digit_boxes: Float[np.ndarray, "digits 4"]) -> list[tuple[str, boxes.Box]]:
    """Each of an annotation's numbers, with its digits' boxes."""
    numbers = number.split()
    return list(zip(numbers, np.split(digit_boxes, len(numbers)), strict=True))


def join(annotations: Sequence[Annotation]) -> Annotation:
    """One annotation for all the numbers of a photo."""
    if len(annotations) == 1:
        return annotations[0]
    whole = np.stack([boxes.union(each.digit_boxes) for each in annotations])
    return Annotation(annotations[0].name, " ".join(each.number for each in annotations), whole)
