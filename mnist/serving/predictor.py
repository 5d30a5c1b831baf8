"""Reading the digit in a person's picture."""

import math
from collections.abc import Sequence
from functools import partial

import jax
import numpy as np

from common.data import images
from common.errors import UserError
from common.runs.folder import Folder
from common.serving.predictor import Graph, Predictor, Row
from common.system import devices, inference
from mnist.config import Settings
from mnist.data import framing
from mnist.data.description import Description
from mnist.models import classifier, finding
from mnist.scoring import metrics


class DigitReader(Predictor[np.ndarray]):
    """A row has `digit` and `confidence`, the chance that it is right. With no digit, None and 0."""

    columns = ("digit", "confidence")
    batch_size = 256

    def __init__(self, folder: Folder[Settings]) -> None:
        self.description = Description.load(folder)
        self._usual_shape = [framing.SIDE] * 2 if self.description.finds_digits else self.description.shape
        score = classifier.scorer(folder.settings, len(self.description.labels), self.description.hidden)
        self._score = partial(score, devices.replicate_locally(folder.load_arrays()))
        if self.description.finds_digits:
            self.batch_size, self.batches_ahead = classifier.PHOTO_BATCH_SIZE, inference.batches_ahead()

    def prepare(self, image: images.Source) -> np.ndarray:
        if isinstance(image, np.ndarray) and image.ndim < 3 and self._is_flattened(image.shape):
            height, width = self._usual_shape
            raise UserError(
                f"An array of shape {image.shape} looks like flattened pictures. Give them rows and columns, "
                f"as by array.reshape(-1, {height}, {width}) or, if it is one picture, pass array[..., None]."
            )
        loaded = images.load(image, at_least=framing.WORKING_SIDE).image
        framed = framing.already_framed(loaded) if self.description.framed else None
        return self.description.conform(loaded) if framed is None else framed

    def _is_flattened(self, shape: tuple[int, ...]) -> bool:
        """Also with a label beside each picture's pixels, or too low and wide to show a digit."""
        pixels = math.prod(self._usual_shape)
        return bool({pixels, pixels + 1} & set(shape)) or (
            len(shape) == 2 and 4 * shape[0] < min(shape[1], 32)
        )

    def predict_prepared(self, inputs: Sequence[np.ndarray]) -> list[Row]:
        description, pictures = self.description, list(inputs)
        unframed = [
            n for n, picture in enumerate(inputs) if description.framed and len(picture) != framing.SIDE
        ]
        if unframed:
            frames = finding.frames(finding.look(np.stack([inputs[n] for n in unframed])))
            for n, frame in zip(unframed, frames, strict=True):
                pictures[n] = frame
        scores = inference.apply_padded(self._score, np.stack(pictures))
        return list(map(self._row, pictures, metrics.probabilities(scores, description.temperature)))

    def graph(self) -> Graph:
        known, variables = self.description, self.weights
        score = classifier.scorer(self.folder.settings, len(known.labels), known.hidden, plain=True)
        return Graph(
            lambda pixels: {"probabilities": jax.nn.softmax(score(variables, pixels) / known.temperature)},
            tuple(known.shape),
            {"shape": known.shape, "labels": known.labels},
        )

    def _row(self, picture: np.ndarray, chances: np.ndarray) -> Row:
        label = self.description.labels[chances.argmax()]
        if label is None or (self.description.framed and not picture.any()):
            return {"digit": None, "confidence": 0.0}
        return {"digit": label, "confidence": round(float(chances.max()), 6)}
