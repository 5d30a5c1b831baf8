import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

from mnist.data import demo, resampling
from mnist.data.synthetic import glyphs, scenes

CONNECTED = np.ones((3, 3))


@pytest.fixture(scope="module")
def shapes():
    return glyphs.collect(*demo.digits(20, seed=0), drawn=40, seed=0)


@pytest.fixture(scope="module")
def blobs():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(30, 54, 54)), (0, 2, 2))
    return np.pad(noise > 0.03, ((0, 0), (1, 1), (1, 1)))


def test_centre_lines_are_thin_and_keep_every_piece_and_hole(blobs):
    for blob, line in zip(blobs, glyphs.centre_lines(blobs), strict=True):
        assert not (line & ~blob).any() and not ndimage.binary_erosion(line, CONNECTED).any()
        assert ndimage.label(line, CONNECTED)[1] == ndimage.label(blob, CONNECTED)[1]
        assert ndimage.label(~line)[1] == ndimage.label(~blob)[1]


def test_distances_are_scipys(blobs):
    expected = [ndimage.distance_transform_edt(~blob).clip(0, glyphs.REACH) for blob in blobs]
    assert_allclose(glyphs.distances(blobs), expected, atol=1e-5)


@pytest.mark.parametrize("size", [7, 20, 55])
def test_resampling_is_pillows(size):
    picture = np.random.default_rng(size).random((20, 20), np.float32)
    (matrix,) = resampling.weights(20 * (resampling.steps(size) + 0.5), np.array([20 / size]), 20)
    expected = Image.fromarray(picture).resize((size, size), Image.Resampling.BILINEAR)
    assert_allclose(matrix @ picture @ matrix.T, expected, atol=1e-5)


@pytest.mark.parametrize("make", [scenes.views, scenes.close_ups])
@pytest.mark.parametrize("count", [1, 40])
def test_scenes_are_finite_and_depend_on_the_seed_alone(shapes, make, count):
    first, again, other = (make(np.random.default_rng(seed), shapes, count) for seed in (0, 0, 1))
    for part, same in zip(first, again, strict=True):
        assert_array_equal(part, same)
        assert len(part) == count and np.isfinite(part).all()
    assert not np.array_equal(first.pictures, other.pictures)


def test_a_views_box_and_polarity_are_those_of_its_ink(shapes):
    views, errors = scenes.views(np.random.default_rng(0), shapes, 300), []
    for picture, box, is_light, _, has_one in zip(*views, strict=True):
        if has_one and box[2] > 0.3 and np.mean(picture == 0) > 0.5:  # plain paper
            ink = picture if is_light else -picture
            (rows, columns), *_ = ndimage.find_objects(np.uint8(ink > 0.3 * ink.max()))
            centre = (rows.start + rows.stop) / 2, (columns.start + columns.stop) / 2
            size = max(rows.stop - rows.start, columns.stop - columns.start)
            errors.append(np.abs(np.array([*centre, size]) / len(picture) - box) / box[2])
    assert len(errors) > 20 and np.median(errors, 0).max() < 0.08
