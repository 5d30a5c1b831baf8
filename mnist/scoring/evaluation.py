"""Scoring a classifier on labelled pictures."""

from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from common.nn.compute import Variables
from common.runs import seen
from common.runs.folder import Metrics
from common.system import devices
from common.system.parallel import thread_map
from mnist.config import Settings
from mnist.data.description import Description
from mnist.data.own import NULL
from mnist.data.sources import Digits
from mnist.models import classifier, finding
from mnist.scoring import metrics


class Evaluation(NamedTuple):
    split: str
    digits: Digits
    scores: classifier.Scores
    description: Description
    one_against_rest: bool

    def comparable(self) -> tuple[metrics.Labels, metrics.Classes]:
        """The true labels and the model's. If either has a word, all are text."""
        classes = np.array([NULL if label is None else label for label in self.description.labels])
        kind = np.result_type(self.digits.labels, classes)
        return self.digits.labels.astype(kind), classes.astype(kind)

    def summary(self, trained_on: seen.Hashes | None) -> Metrics:
        temperature = self.description.temperature
        found = metrics.summary(self.scores, *self.comparable(), temperature, self.one_against_rest)
        return found | seen.count(self.digits.hashes(), trained_on, self.split)

    def tables(self) -> dict[str, Any]:
        return metrics.tables(self.scores, *self.comparable(), self.one_against_rest)


def scores_of(
    settings: Settings,
    score: classifier.Scorer,
    variables: Variables,
    digits: Digits,
    is_own_validation: bool = False,
) -> classifier.Scores:
    """A solver's final model has seen the validation pictures, so the fit before it answers for those."""
    if is_own_validation and "held_out" in variables:
        variables = variables | {"params": variables["held_out"]}
    return classifier.score_all(score, devices.replicate_locally(variables), digits.pictures, settings)


def conformed(description: Description, digits: Digits) -> Digits:
    """Pictures of another size or kind are treated as `predict` would treat them."""
    if description.suits(digits.pictures):
        return digits
    if description.framed:
        return Digits(finding.frames(finding.look(digits.pictures)), digits.labels)
    pictures = thread_map(description.conform, map(Image.fromarray, digits.pictures))
    return Digits(np.stack(list(pictures)), digits.labels)
