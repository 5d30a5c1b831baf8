"""Reading the digit in a person's picture."""

import os
from collections.abc import Sequence
from functools import partial

import numpy as np

from common.data import images
from common.runs import run
from common.serving.predictor import Predictor, Row
from common.system import devices, inference
from mnist.config import default_config
from mnist.data import framing
from mnist.data.card import Card
from mnist.models import classifier
from mnist.scoring import metrics


class DigitReader(Predictor[np.ndarray | None]):
    """A row has `digit` and `confidence`, the chance that it is right. A blank picture gets None and 0."""

    columns = ("digit", "confidence")
    batch_size = 256

    def __init__(self, workdir: str | os.PathLike[str]) -> None:
        opened = run.open_run(workdir, default_config())
        self.card = Card.load(opened)
        score = classifier.scorer(opened.config, len(self.card.labels), self.card.hidden)
        self._score = partial(score, devices.replicate_locally(opened.load_arrays()))

    def prepare(self, image: images.Source) -> np.ndarray | None:
        return self.card.conform(images.load(image, at_least=framing.WORKING_SIDE).image)

    def predict_prepared(self, inputs: Sequence[np.ndarray | None]) -> list[Row]:
        blank = np.zeros(self.card.shape, np.uint8)
        pictures = np.stack([blank if picture is None else picture for picture in inputs])
        scores = inference.apply_padded(self._score, pictures)
        return [
            {"digit": None, "confidence": 0.0}
            if picture is None
            else {"digit": self.card.labels[row.argmax()], "confidence": round(float(row.max()), 6)}
            for picture, row in zip(inputs, metrics.probabilities(scores, self.card.temperature), strict=True)
        ]
