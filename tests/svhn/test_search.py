"""The geometry of the photo model, from training scenes to the box that a user gets."""

import jax
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from svhn.data import boxes
from svhn.models import detector
from svhn.models.readers import photos, pyramid
from svhn.training import photo as training
from svhn.training import scenes


def with_white_box(size, box):
    picture = Image.new("L", size)
    picture.paste(255, box)
    return picture


def white_box_detector(tiles):
    """Answers like a perfect detector: only for a white box of its own size, at the cell of its centre."""
    rows, columns = np.array(tiles[0].shape) // detector.STRIDE
    scores, found = np.full((len(tiles), rows, columns), -9.0), np.zeros((len(tiles), rows, columns, 4))
    for index, tile in enumerate(tiles):
        for down, across in ndimage.find_objects(ndimage.label(tile > 200)[0]):
            box = np.array([across.start, down.start, across.stop, down.stop])
            if detector.SIZES[0] <= box[3] - box[1] <= detector.SIZES[1] and box[2] - box[0] > 8:
                column, row = (box[:2] + box[2:]) // (2 * detector.STRIDE)
                scores[index, row, column], found[index, row, column] = 5, box
    return scores, found


@pytest.mark.parametrize("seed", range(12))
def test_a_number_of_any_size_and_place_is_seen_whole_in_some_tile(seed):
    rng = np.random.default_rng(seed)
    size = np.array([(1280, 720), (90, 40), (300, 900), (1600, 1200)][seed % 4])
    side = int(np.exp(rng.uniform(np.log(20), np.log(0.8 * size.min()))))
    corner = rng.integers(size - side)
    box = np.concatenate([corner, corner + side])
    levels = pyramid.build(with_white_box(tuple(size), tuple(box)), max_pixels=1_000_000)
    candidates = photos.merge(*levels.detections(*white_box_detector(levels.tiles), floor=0))
    assert len(candidates) == 1
    assert boxes.overlap(candidates[0].box * np.tile(size, 2), box) > 0.8


@pytest.mark.parametrize("size", [(1, 1), (30_000, 2), (2, 30_000)])
def test_odd_shapes_take_few_tiles(size):
    assert 1 <= len(pyramid.build(Image.new("L", size), 1_000_000).tiles) <= 64


def test_a_scenes_box_follows_its_number():
    box = np.float32([[70, 20, 130, 60]])
    picture = with_white_box((400, 200), (70, 20, 130, 60))
    for seed in range(20):
        rng, backdrop = np.random.default_rng(seed), Image.new("L", scenes.SIZE)
        scene, moved, _ = scenes.place(rng, picture, box, np.zeros((0, 4)), backdrop)
        seen = np.array(scene.point(lambda level: 255 * (level > 230)).getbbox())
        assert boxes.overlap(seen, moved) > 0.7


def test_training_cuts_windows_as_pillow_does():
    pictures = np.random.default_rng(0).uniform(0, 255, (2, 112, 320)).astype("f4")
    windows = np.array([[20.5, 10, 190, 90.25], [100, 50, 130, 70]], "f4")
    found = jax.jit(training.cut, static_argnums=2)(pictures, windows, (32, 56))
    for picture, window, crop in zip(pictures, windows, found, strict=True):
        expected = Image.fromarray(picture).resize((56, 32), Image.Resampling.BILINEAR, tuple(window))
        np.testing.assert_allclose(crop, expected, atol=0.05)


def test_the_grey_beyond_a_large_photo_is_its_mean():
    assert pyramid.mean_grey(Image.new("L", (6000, 4000), 200)) == 200


def test_a_piece_of_a_long_number_is_followed_to_its_end(monkeypatch):
    reader = photos.PhotoReader(None, (32, 56), max_digits=5, max_pixels=10_000, threshold=0)

    def digits_in(box):  # seven digits, each 20 pixels wide, in a photo of 200x20
        return "".join(digit for n, digit in enumerate("3258713") if box[0] < (40 + 20 * n) / 200 < box[2])

    piece = photos.Candidate(np.array([0.35, 0, 0.65, 1]), score=9)
    monkeypatch.setattr(reader, "_propose", lambda *_: [[piece]])
    monkeypatch.setattr(
        reader,
        "_read_boxes",
        lambda _, __, places: [[{digits_in(box): 0.9} for box in each] for each in places],
    )
    assert digits_in(piece.box) == "587"
    assert reader.read({}, [reader.prepare(Image.new("L", (200, 20)))])[0][0].number.endswith("+")


def test_each_number_is_given_once_however_many_pieces_of_it_were_found(monkeypatch):
    reader = photos.PhotoReader(None, (32, 56), max_digits=9, max_pixels=10_000, threshold=0)
    text = " 3258713    44  44  "  # each character is 20 pixels wide

    def span(first, end, score):
        return photos.Candidate(np.array([first / 20, 0, end / 20, 1]), score)

    def digits_in(box):
        return "".join(digit for n, digit in enumerate(text) if box[0] < (n + 0.5) / 20 < box[2]).strip()

    pieces = [span(1, 4, 7), span(5, 8, 6), span(12, 14, 9), span(13, 14, 8), span(16, 18, 5)]
    monkeypatch.setattr(reader, "_propose", lambda *_: [pieces, [], pieces[-1:]])
    monkeypatch.setattr(
        reader,
        "_read_boxes",
        lambda _, __, places: [[{digits_in(box): 0.9} for box in each] for each in places],
    )
    found = reader.read({}, [reader.prepare(Image.new("L", (400, 20)))] * 3)
    assert [[each.number for each in readings] for readings in found] == [["44", "3258713", "44"], [], ["44"]]


@pytest.mark.parametrize("seed", range(8))
def test_reading_order_follows_uneven_lines(seed):
    rng = np.random.default_rng(seed)
    corners = np.array([(50 * column, 30 * line) for line in range(3) for column in range(4)])
    corners = corners + rng.uniform(-4, 4, corners.shape)
    shuffle = rng.permutation(12)
    found = np.hstack([corners, corners + rng.uniform(20, 24, corners.shape)])[shuffle]
    assert shuffle[boxes.reading_order(found.tolist())].tolist() == list(range(12))
