"""Reading the digit in a person's picture."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from common.data import images
from common.errors import UserError
from common.runs.folder import Folder
from common.serving.predictor import Predictor, Row
from common.system import devices, inference
from mnist.config import Settings
from mnist.data import framing
from mnist.data.description import Description
from mnist.models import classifier
from mnist.scoring import metrics


class DigitReader(Predictor[np.ndarray | None]):
    """A row has `digit` and `confidence`, the chance that it is right. A blank picture gets None and 0."""

    columns = ("digit", "confidence")
    batch_size = 256

    def __init__(self, folder: Folder[Settings]) -> None:
        self.description = Description.load(folder)
        score = classifier.scorer(folder.settings, len(self.description.labels), self.description.hidden)
        self._score = partial(score, devices.replicate_locally(folder.load_arrays()))

    def prepare(self, image: images.Source) -> np.ndarray | None:
        if isinstance(image, np.ndarray) and image.ndim < 3 and self._is_flattened(image.shape):
            height, width = self.description.shape
            raise UserError(
                f"An array of shape {image.shape} looks like flattened pictures. Give them rows and columns, "
                f"as by array.reshape(-1, {height}, {width}) or, if it is one picture, pass array[..., None]."
            )
        return self.description.conform(images.load(image, at_least=framing.WORKING_SIDE).image)

    def _is_flattened(self, shape: tuple[int, ...]) -> bool:
        """Also with a label beside each picture's pixels, or too low and wide to show a digit."""
        pixels = math.prod(self.description.shape)
        return bool({pixels, pixels + 1} & set(shape)) or (
            len(shape) == 2 and 4 * shape[0] < min(shape[1], 32)
        )

    def predict_prepared(self, inputs: Sequence[np.ndarray | None]) -> list[Row]:
        blank = np.zeros(self.description.shape, np.uint8)
        pictures = np.stack([blank if picture is None else picture for picture in inputs])
        scores = inference.apply_padded(self._score, pictures)
        return [
            {"digit": None, "confidence": 0.0}
            if picture is None
            else {"digit": self.description.labels[row.argmax()], "confidence": round(float(row.max()), 6)}
            for picture, row in zip(
                inputs, metrics.probabilities(scores, self.description.temperature), strict=True
            )
        ]
