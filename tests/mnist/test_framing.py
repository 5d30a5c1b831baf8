import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage

from common.data import images
from mnist.data import demo, framing
from mnist.models import finding
from tests.mnist.pictures import KINDS

DIGITS = demo.digits(10, seed=0)[0]


def normalise(source):
    """As the report's models see a picture; None if they see no digit."""
    image = images.load(source).image
    framed = framing.already_framed(image)
    if framed is None:
        (framed,) = finding.frames(finding.look(framing.canvas(image)[None]))
    return framed if framed.any() else None


def likeness(first, second):
    """With their centres of mass laid on each other, since a frame is centred only to a whole pixel."""
    first = ndimage.shift(np.float32(first), np.subtract(*map(ndimage.center_of_mass, (second, first))))
    first, second = (ndimage.gaussian_filter(np.float32(picture), 1).ravel() for picture in (first, second))
    return np.corrcoef(first, second)[0, 1]


def test_a_framed_digit_keeps_its_pixels_in_either_polarity():
    for digit in DIGITS:
        assert_array_equal(normalise(digit), digit)
        assert_array_equal(normalise(255 - digit), digit)


def test_every_mnist_test_picture_counts_as_framed(real_mnist):
    assert all(map(framing.is_framed, real_mnist["test"][0]))


def test_an_off_centre_digit_of_the_right_size_is_centred():
    assert likeness(normalise(np.roll(DIGITS[0], 3, axis=1)), DIGITS[0]) > 0.95


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("untouched", "photo_blank")])
def test_peoples_pictures_come_back_as_the_digit_they_were_made_from(kind):
    random = np.random.default_rng(0)
    for digit in DIGITS[[3, 8]]:
        framed = normalise(KINDS[kind](digit, random))
        assert framing.is_framed(framed)
        assert likeness(framed, digit) > 0.85


def test_a_loose_stroke_stays_and_a_far_blot_goes():
    picture = Image.new("L", (400, 300), "white")
    ImageDraw.Draw(picture).line([(100, 100), (100, 200)], "black", 8)
    ImageDraw.Draw(picture).line([(115, 100), (170, 100)], "black", 8)
    expected = normalise(picture)
    assert expected.any(0).sum() >= 14
    ImageDraw.Draw(picture).circle((350, 250), 6, "black")
    assert likeness(normalise(picture), expected) > 0.99


def test_a_stroke_along_the_rim_of_a_tight_crop_is_ink():
    picture = Image.new("L", (200, 200), "white")
    ImageDraw.Draw(picture).line([(60, 50), (140, 50), (90, 160)], "black", 16)
    tight = picture.crop(ImageOps.invert(picture).getbbox())
    assert likeness(normalise(tight), normalise(picture)) > 0.95


@pytest.mark.parametrize(("ink", "paper"), [(1, 0), (222, 240), ((255, 0, 0), (0, 130, 0))])
def test_faint_ink_on_a_plain_ground_is_found(ink, paper):
    picture = np.uint8(np.where(DIGITS[2, ..., None] > 127, ink, paper))
    assert likeness(normalise(picture), DIGITS[2]) > 0.9


def test_a_stroke_that_is_fainter_than_the_rest_stays():
    picture = Image.new("L", (200, 200), 220)
    ImageDraw.Draw(picture).line([(135, 50), (90, 160)], 40, 7)
    ImageDraw.Draw(picture).line([(60, 50), (135, 50)], 40, 7)
    expected = normalise(picture)
    ImageDraw.Draw(picture).line([(60, 50), (130, 50)], 160, 7)
    assert likeness(normalise(picture), expected) > 0.9


def test_a_small_digit_on_a_large_canvas_survives():
    canvas = np.pad(DIGITS[2], ((1500, 500), (300, 2700)))
    assert likeness(normalise(canvas), normalise(np.pad(DIGITS[2], 20))) > 0.95


def test_blank_pictures_have_no_digit():
    random = np.random.default_rng(0)
    plain = [
        np.full(shape, level, np.uint8) for shape in ((28, 28), (1, 1), (300, 200)) for level in (0, 255)
    ]
    photos = [KINDS["photo_blank"](DIGITS[0], random) for _ in range(3)]
    for picture in [*plain, *photos, Image.new("RGBA", (50, 50))]:
        assert normalise(picture) is None


def test_any_picture_gives_a_frame_or_none():
    random = np.random.default_rng(0)
    for _ in range(150):
        shape = random.choice([1, 2, 3, 9, 28, 70], 2)
        picture = np.uint8(
            random.integers(256, size=shape) * (random.random(shape) < random.choice([0.02, 1]))
        )
        with np.errstate(all="raise", under="ignore"):
            framed = normalise(picture)
        assert framed is None or (framed.shape == (28, 28) and framed.max() >= 200)
