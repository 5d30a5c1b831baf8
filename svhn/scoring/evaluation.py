"""Reading annotated photos the way `predict` reads pictures, and scoring the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np

from common.nn.compute import Variables
from common.runs import uncertainty
from common.runs.folder import Metrics
from common.system import devices
from common.system.parallel import chunks, thread_map
from common.system.progress import bar
from svhn.data.photos import Photos
from svhn.models.readers.base import NOTHING, Reader, Reading
from svhn.scoring import calibration, metrics

UNCALIBRATED = (0.0, 1.0)


@dataclass(frozen=True)
class Evaluation:
    photos: Photos
    found: Sequence[Sequence[Reading]]  # in each photo, the best first
    reader: Reader
    weights: Sequence[float] = UNCALIBRATED

    @cached_property
    def readings(self) -> list[Reading]:
        return [readings[0] if readings else NOTHING for readings in self.found]

    @cached_property
    def truths(self) -> list[str]:
        """A crop has its own number. Of a whole photo's, the best reading may be any."""
        truths = []
        for numbers, read in zip(self.photos.numbers(), self.numbers, strict=True):
            allowed = numbers[:1] if self.reader.takes_crops else numbers
            fitting = metrics.true_claims(allowed, [read] * len(allowed), self.reader.max_digits)
            truths.append(allowed[fitting.argmax()])
        return truths

    @cached_property
    def numbers(self) -> list[str]:
        return [reading.number for reading in self.readings]

    @cached_property
    def correct(self) -> uncertainty.Hits:
        return metrics.hits(self.truths, self.numbers)

    @cached_property
    def true_claims(self) -> uncertainty.Hits:
        return metrics.true_claims(self.truths, self.numbers, self.reader.max_digits)

    @cached_property
    def confidences(self) -> metrics.Confidences:
        return np.array([calibration.confidence(self.weights, each.evidence) for each in self.readings])

    def scores(self) -> Metrics:
        scores = metrics.score(self.truths, self.numbers, self.confidences, self.reader.max_digits)
        return scores | (
            {} if self.reader.takes_crops else metrics.score_search(self.photos.labels(), self.found)
        )


def evaluate(
    reader: Reader, variables: Variables, photos: Photos, weights: Sequence[float] = UNCALIBRATED
) -> Evaluation:
    """A crop model gets the report's crop of each number. The photo model gets the file, and never a box."""
    if reader.takes_crops:
        photos = photos.once_per_number()

    def prepare(row: int) -> object:
        photo = photos[row]
        return reader.prepare(photo.crop() if reader.takes_crops else photo.content)

    rows = np.array_split(np.arange(len(photos)), jax.process_count())[jax.process_index()].tolist()
    inputs = bar(thread_map(prepare, rows), "Reading", total=len(rows), leave=False)
    share = [each for chunk in chunks(inputs, reader.batch_size) for each in reader.read(variables, chunk)]
    found = [
        [Reading(number, tuple(evidence), box and tuple(box)) for number, evidence, box in readings]
        for readings in devices.gather_lists(share)
    ]
    return Evaluation(photos, found, reader, weights)
