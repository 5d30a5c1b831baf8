"""Scoring a classifier on labelled pictures."""

from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from common.nn.compute import Variables
from common.runs import seen
from common.runs.folder import Metrics
from common.system import devices
from common.system.parallel import thread_map
from mnist.data.description import Description
from mnist.data.sources import Digits
from mnist.models import classifier
from mnist.scoring import metrics


class Evaluation(NamedTuple):
    split: str
    digits: Digits
    scores: classifier.Scores
    description: Description
    one_against_rest: bool

    def summary(self, trained_on: seen.Hashes | None) -> Metrics:
        classes, temperature = np.array(self.description.labels), self.description.temperature
        found = metrics.summary(self.scores, self.digits.labels, classes, temperature, self.one_against_rest)
        return found | seen.count(self.digits.hashes(), trained_on, self.split)

    def tables(self) -> dict[str, Any]:
        classes = np.array(self.description.labels)
        return metrics.tables(self.scores, self.digits.labels, classes, self.one_against_rest)


def scores_of(
    score: classifier.Scorer, variables: Variables, digits: Digits, is_own_validation: bool = False
) -> classifier.Scores:
    """A solver's final model has seen the validation pictures, so the fit before it answers for those."""
    if is_own_validation and "held_out" in variables:
        variables = variables | {"params": variables["held_out"]}
    return classifier.score_all(score, devices.replicate_locally(variables), digits.pictures)


def conformed(description: Description, digits: Digits) -> Digits:
    """Pictures of another size or kind are treated as `predict` would treat them."""
    if description.suits(digits.pictures):
        return digits
    pictures = thread_map(description.conform_or_blank, map(Image.fromarray, digits.pictures))
    return Digits(np.stack(list(pictures)), digits.labels)
