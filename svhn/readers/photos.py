"""Reading whole photos: search a pyramid, read the likely boxes, and keep the most convincing."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image
from scipy.special import expit

from common import images
from common.run import Variables
from svhn import boxes, decoding
from svhn.models import detector
from svhn.models.finder import Finder, reading_window
from svhn.readers import pyramid
from svhn.readers.base import Reading, in_batches, log_odds, read_views

MOST_CANDIDATES = 12
SCORE_FLOOR = -4.0  # detections with lower log-odds are not read
SCORE_RANGE = 4.0  # nor those this far behind the best
SAME_PLACE = 0.5  # the overlap above which two detections are one
TILES_AT_ONCE, CROPS_AT_ONCE = 8, 8


class Prepared(NamedTuple):
    grey: Image.Image
    full_size: tuple[int, int]
    pyramid: pyramid.Pyramid


class Candidate(NamedTuple):
    box: boxes.Box  # as shares of the photo's width and height
    score: float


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


def weigh(candidate: Candidate, readings: decoding.Readings, probability: float) -> float:
    """The evidence that a box holds a number."""
    # The smaller a box is in its photo, the more places there were for a false alarm of that size.
    places = 1 / (candidate.box[2:] - candidate.box[:2]).prod()
    has_digits = log_odds(1 - readings.get("", 0.0))
    return float(candidate.score + 0.5 * (has_digits + log_odds(probability) - np.log(places)))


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
        return Prepared(grey, picture.full_size, pyramid.build(grey, self.max_pixels))

    def read(self, variables: Variables, inputs: Sequence[Prepared]) -> list[Reading]:
        places = self._propose(variables, inputs)
        crops = [
            self._cut(prepared.grey, candidate.box)
            for prepared, candidates in zip(inputs, places, strict=True)
            for candidate in candidates
        ]
        views = in_batches(partial(self._read_views, variables), crops, CROPS_AT_ONCE) if crops else []
        readings = map(decoding.from_views, views)
        return [
            self._choose(candidates, list(islice(readings, len(candidates))), prepared.full_size)
            for prepared, candidates in zip(inputs, places, strict=True)
        ]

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

    def _cut(self, photo: Image.Image, box: boxes.Box) -> UInt8[np.ndarray, "height width"]:
        window = reading_window(box * np.tile(photo.size, 2))
        corner = np.floor(window[:2]).astype(int)
        region = Image.new("L", tuple(np.ceil(window[2:]).astype(int) - corner), pyramid.mean_grey(photo))
        region.paste(photo, tuple(-corner))
        within = tuple(window - np.tile(corner, 2))
        return np.asarray(region.resize(self.size[::-1], Image.Resampling.BILINEAR, within))

    def _choose(
        self, candidates: list[Candidate], readings: list[decoding.Readings], size: tuple[int, int]
    ) -> Reading:
        options = []
        for candidate, numbers in zip(candidates, readings, strict=True):
            number, probability = decoding.most_probable(numbers, self.max_digits)
            evidence = (log_odds(probability), weigh(candidate, numbers, probability))
            box = candidate.box.clip(0, 1) * np.tile(size, 2)
            if number and evidence[1] >= self.threshold:
                options.append(Reading(number, evidence, tuple(box.tolist())))
        return max(options, key=lambda option: option.evidence[1], default=Reading("", ()))
