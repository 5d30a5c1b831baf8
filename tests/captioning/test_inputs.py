"""Random crops and flips, on pictures whose pixels say where they came from."""

from dataclasses import replace

import numpy as np
import pytest

from captioning.config import Encoder, Settings
from captioning.data import inputs, photos
from captioning.models import saved
from captioning.models.encoders.spec import declared
from captioning.models.features import Extractor, FrozenEncoder
from captioning.text import corpus, vocabulary
from captioning.training import job
from common.data import dataset, images
from common.nn.compute import PLAIN

SPEC = replace(declared("tiny"), resize=12, crop=8)
ROWS = np.arange(64)


class Corners(Extractor):
    """The features are the top corners' pixels: row, column and picture."""

    def __call__(self, params, pixels):
        return {"pooled": pixels[:, 0, [0, -1]].astype(float)}


FROZEN = FrozenEncoder(Corners(SPEC, 0, PLAIN), {}, "corners")


@pytest.fixture(scope="module")
def split():
    def picture(index):
        return images.encode(np.dstack([*np.mgrid[:12, :12], np.full((12, 12), index)]).astype(np.uint8))

    listed = [photos.Photo("train", str(i), str(i), ["a"], lambda i=i: picture(i)) for i in ROWS]
    return dataset.prepare("corners", 0, photos.FIELDS, lambda: photos.examples(listed))["train"]


def loader(split, **settings):
    return inputs.for_training(split, SPEC, FROZEN.encoding, Encoder(**settings))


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


def test_without_the_cache_every_step_encodes_a_fresh_crop(split):
    settings = Settings().updated({"encoder.cache": False, "batch_size": 16})
    captions = split.column("captions")
    texts = corpus.build(captions, vocabulary.learn(captions, 1), 0)
    model = replace(saved.build_model(settings, SPEC, texts.tokenizer), extractor=FROZEN.extractor)
    data = dataset.Dataset({"train": split, "validation": split}, [], {})
    (phase,) = job.build_job(settings, data, texts, model, {}, FROZEN, None).phases

    def epoch(first):
        batches = [phase.prepare({}, phase.load(step), step) for step in range(first, first + 4)]
        corners = np.concatenate([batch["inputs"]["pooled"] for batch in batches])
        return corners[np.argsort(np.concatenate([phase.plan.rows(first + n) for n in range(4)]))]

    epochs = np.stack([epoch(first) for first in range(0, 32, 4)])
    assert 16 < (flips(epochs[0]) != flips(epochs[1])).sum() < 48
    # The cache would have two views of a picture.
    assert min(len(np.unique(epochs[:, row], axis=0)) for row in ROWS) > 3
