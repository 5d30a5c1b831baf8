"""Random crops and flips, on pictures whose pixels say where they came from."""

from dataclasses import replace

import numpy as np
import pytest

from captioning.config import Encoder
from captioning.data import inputs, photos
from captioning.models.encoders.spec import declared
from captioning.models.features import Extractor, FrozenEncoder
from common.data import dataset, images
from common.nn.compute import PLAIN

SPEC = replace(declared("tiny"), resize=12, crop=8)
ROWS = np.arange(64)


class Corners(Extractor):
    """The features are the top corners' pixels: row, column and picture."""

    def __call__(self, params, pixels):
        return {"pooled": pixels[:, 0, [0, -1]].astype(float)}


@pytest.fixture(scope="module")
def split():
    def picture(index):
        return images.encode(np.dstack([*np.mgrid[:12, :12], np.full((12, 12), index)]).astype(np.uint8))

    listed = [photos.Photo("train", str(i), str(i), ["a"], lambda i=i: picture(i)) for i in ROWS]
    return dataset.prepare("corners", 0, photos.FIELDS, lambda: photos.examples(listed))["train"]


def loader(split, **settings):
    frozen = FrozenEncoder(Corners(SPEC, 0, PLAIN), {}, "corners")
    return inputs.for_training(split, SPEC, frozen.encoding, Encoder(**settings))


def flips(corners):
    """Checks that each row is a crop of its own picture, and that every offset occurs."""
    left, right = corners[:, 0].astype(int), corners[:, 1].astype(int)
    np.testing.assert_array_equal(left[:, 2], ROWS)
    assert set(abs(right[:, 1] - left[:, 1])) == {7}
    assert set(left[:, 0]) == set(np.minimum(left[:, 1], right[:, 1])) == {0, 1, 2, 3, 4}
    return left[:, 1] > right[:, 1]


def test_two_cached_views_show_each_picture_from_both_sides(split):
    load = loader(split, views=2)
    first, second = (flips(load(ROWS, np.full((64, 3), draw))["pooled"]) for draw in (0.2, 0.7))
    assert (first != second).all() and 16 < first.sum() < 48


def test_without_the_cache_every_step_has_its_own_crop(split):
    load, random = loader(split, cache=False), np.random.default_rng(0)
    first, second = (flips(load(ROWS, random.random((64, 3)))[:, 0, [0, -1]]) for _ in range(2))
    assert 16 < (first != second).sum() < 48
