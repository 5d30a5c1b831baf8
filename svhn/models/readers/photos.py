"""Reading whole photos: search a pyramid, read the likely boxes, and keep the convincing ones."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image
from scipy.special import expit

from common.data import images
from common.nn.compute import Variables
from svhn.data import boxes
from svhn.models import decoding, detector
from svhn.models.finder import Finder, reading_window
from svhn.models.readers import pyramid
from svhn.models.readers.base import Reading, in_batches, log_odds, read_views

MOST_CANDIDATES = 12
SCORE_FLOOR = -2.0  # detections with lower log-odds are not read
SCORE_RANGE = 4.0  # nor those this far behind the best
SAME_PLACE = 0.5  # the overlap above which two detections are one
SAME_NUMBER = 0.3  # two readings are of one number if this share of the smaller box is in the other
WIDENING = 0.9  # in box heights: how much further to look for more digits
SURE_OF_MORE = 0.7  # the probability that a longer reading needs
TILES_AT_ONCE, CROPS_AT_ONCE = 8, 8


class Prepared(NamedTuple):
    grey: Image.Image
    full_size: tuple[int, int]
    pyramid: pyramid.Pyramid


class Candidate(NamedTuple):
    box: boxes.Box  # as shares of the photo's width and height
    score: float


class Find(NamedTuple):
    number: str
    probability: float
    evidence: float
    box: boxes.Box  # as shares

    def as_reading(self, size: tuple[int, int]) -> Reading:
        box = self.box.clip(0, 1) * np.tile(size, 2)
        return Reading(self.number, (log_odds(self.probability), self.evidence), tuple(box.tolist()))


def merge(scores: Float[np.ndarray, " found"], found: Float[np.ndarray, "found 4"]) -> list[Candidate]:
    """Suppresses all but the best detection at each place, and lets the suppressed vote on its box."""
    candidates: list[Candidate] = []
    left = scores > scores.max(initial=-np.inf) - SCORE_RANGE
    while left.any() and len(candidates) < MOST_CANDIDATES:
        best = np.flatnonzero(left)[scores[left].argmax()]
        same = left & (boxes.overlap(found[best], found) > SAME_PLACE)
        same[best] = True
        box = np.average(found[same], axis=0, weights=expit(scores[same]) ** 2)
        candidates.append(Candidate(box, float(scores[best])))
        left &= ~same
    return candidates


def distinct(finds: Iterable[Find]) -> list[Find]:
    """The find with most evidence at each place, in that order. The others are pieces or misreadings."""
    kept: list[Find] = []
    for find in sorted(finds, key=lambda find: -find.evidence):
        if all(
            boxes.shared_area(find.box, each.box) < SAME_NUMBER * min(map(boxes.area, (find.box, each.box)))
            for each in kept
        ):
            kept.append(find)
    return kept


def weigh(candidate: Candidate, readings: decoding.Readings, probability: float) -> float:
    """The evidence that a box holds a number: the weights were chosen on validation photos."""
    has_digits = log_odds(1 - readings.get("", 0.0))
    # The smaller a box is in its photo, the more places there were for a false alarm of that size.
    log_area = math.log(boxes.area(candidate.box))
    return candidate.score + 0.5 * (has_digits + log_odds(probability) + log_area) + math.log(probability)


class PhotoReader:
    takes_crops = False
    batch_size = 32

    def __init__(
        self, network: Finder, size: tuple[int, int], max_digits: int, max_pixels: int, threshold: float
    ) -> None:
        self.network, self.size, self.max_digits = network, size, max_digits
        self.max_pixels, self.threshold = max_pixels, threshold
        self._read_views = jax.jit(partial(read_views, network))
        self._search = jax.jit(self._detect)

    def prepare(self, image: images.Source) -> Prepared:
        picture = images.load(image, at_least=int(0.7 * self.max_pixels**0.5))
        grey = picture.image.convert("L")
        # Other formats arrive at full size, and a batch of those would fill the memory.
        grey = grey.reduce(max(int((grey.width * grey.height / self.max_pixels) ** 0.5 / 1.2), 1))
        return Prepared(grey, picture.full_size, pyramid.build(grey, self.max_pixels))

    def read(self, variables: Variables, inputs: Sequence[Prepared]) -> list[list[Reading]]:
        places = self._propose(variables, inputs)
        readings = self._read_boxes(variables, inputs, [[each.box for each in found] for found in places])
        chosen = list(map(self._choose, places, readings))
        owners = [photo for photo, finds in zip(inputs, chosen, strict=True) for _ in finds]
        whole = iter(self._follow(variables, owners, list(chain(*chosen))))
        return [
            [find.as_reading(photo.full_size) for find in distinct(islice(whole, len(finds)))]
            for photo, finds in zip(inputs, chosen, strict=True)
        ]

    def _follow(self, variables: Variables, photos: Sequence[Prepared], finds: list[Find]) -> list[Find]:
        """Each find, read again with more room in its photo for as long as that shows more digits."""
        growing = list(range(len(finds)))
        while growing := [index for index in growing if _may_go_on(finds[index].number)]:
            wider = [_widened(finds[index].box, photos[index].grey.size) for index in growing]
            readings = self._read_boxes(variables, [photos[index] for index in growing], wider)
            longer = map(self._longer, [finds[index] for index in growing], wider, readings)
            grown = {index: find for index, find in zip(growing, longer, strict=True) if find}
            finds, growing = [grown.get(index, find) for index, find in enumerate(finds)], list(grown)
        return finds

    def _detect(self, variables: Variables, tiles: jax.Array) -> tuple[jax.Array, jax.Array]:
        outputs: Any = self.network.apply(variables, tiles.astype(jnp.float32), method="detect")
        return outputs[0], detector.to_boxes(outputs[1])

    def _propose(self, variables: Variables, inputs: Sequence[Prepared]) -> list[list[Candidate]]:
        tiles = [tile for prepared in inputs for tile in prepared.pyramid.tiles]
        outputs = in_batches(partial(self._search, variables), tiles, TILES_AT_ONCE)
        ends = np.cumsum([len(prepared.pyramid.tiles) for prepared in inputs])[:-1]
        return [
            merge(*prepared.pyramid.detections(scores, found, SCORE_FLOOR))
            for prepared, scores, found in zip(
                inputs, *(np.split(each, ends) for each in outputs), strict=True
            )
        ]

    def _read_boxes(
        self, variables: Variables, inputs: Sequence[Prepared], places: Sequence[Sequence[boxes.Box]]
    ) -> list[list[decoding.Readings]]:
        crops = [self._cut(photo, box) for photo, found in zip(inputs, places, strict=True) for box in found]
        views = in_batches(partial(self._read_views, variables), crops, CROPS_AT_ONCE) if crops else []
        readings = map(decoding.from_views, views)
        return [list(islice(readings, len(found))) for found in places]

    def _cut(self, photo: Prepared, box: boxes.Box) -> UInt8[np.ndarray, "height width"]:
        window = reading_window(box * np.tile(photo.grey.size, 2))
        corner = np.floor(window[:2]).astype(int)
        region = Image.new("L", tuple(np.ceil(window[2:]).astype(int) - corner), photo.pyramid.beyond)
        region.paste(photo.grey, tuple(-corner))
        within = tuple(window - np.tile(corner, 2))
        return np.asarray(region.resize(self.size[::-1], Image.Resampling.BILINEAR, within))

    def _choose(self, candidates: list[Candidate], readings: list[decoding.Readings]) -> list[Find]:
        finds = []
        for candidate, numbers in zip(candidates, readings, strict=True):
            number, probability = decoding.most_probable(numbers, self.max_digits)
            if number and (evidence := weigh(candidate, numbers, probability)) >= self.threshold:
                finds.append(Find(number, probability, evidence, candidate.box))
        return distinct(finds)

    def _longer(
        self, find: Find, wider: Sequence[boxes.Box], readings: list[decoding.Readings]
    ) -> Find | None:
        """A piece of a long number is easier to read than the whole, and must not win over it."""
        finds = []
        for box, numbers in zip(wider, readings, strict=True):
            number, probability = decoding.most_probable(numbers, self.max_digits)
            goes_on = number.endswith(decoding.TOO_LONG) or find.number in number
            if goes_on and len(number) > len(find.number) and probability >= SURE_OF_MORE:
                finds.append(Find(number, probability, find.evidence, box))
        return max(finds, key=lambda each: (len(each.number), each.probability), default=None)


def _may_go_on(number: str) -> bool:
    """The detector takes in three digits at once, so a number that it cut short has that many."""
    return len(number) >= 3 and not number.endswith(decoding.TOO_LONG)


def _widened(box: boxes.Box, size: tuple[int, int]) -> list[boxes.Box]:
    """The box with room for more digits on the left, and on the right."""
    room = WIDENING * (box[3] - box[1]) * size[1] / size[0]
    return [box + np.array([-room, 0, 0, 0]), box + np.array([0, 0, room, 0])]
