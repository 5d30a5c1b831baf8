import json

import numpy as np
import pytest
from matplotlib import cbook
from PIL import Image, ImageDraw, ImageFont

import mnist
from common.errors import UserError
from mnist import task
from mnist.config import READY
from mnist.data import demo
from tests.mnist.pictures import KINDS

PICTURES, LABELS = demo.digits(10, seed=5)


@pytest.fixture(scope="module")
def read():
    reader = mnist.load()
    return lambda pictures: [reader.predict(picture)[0]["digit"] for picture in pictures]


def printed(text):
    """In Pillow's own font, which training never uses."""
    picture = Image.new("L", (160, 120), 230)
    ImageDraw.Draw(picture).text((80, 60), text, 40, ImageFont.load_default(70), anchor="mm")
    return picture


def test_the_ready_model_is_small_and_has_its_card():
    assert sum(path.stat().st_size for path in READY.iterdir()) < 2e6
    assert "MNIST" in (READY / "README.md").read_text()


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "photo_blank"])
def test_the_ready_model_reads_peoples_pictures(read, kind):
    random = np.random.default_rng(0)
    assert read(KINDS[kind](PICTURES[digit], random) for digit in (2, 4, 7)) == [2, 4, 7]


def test_print_is_read_but_letters_and_several_digits_are_not(read):
    assert read(map(printed, "0123456789")) == [*range(10)]
    assert read(map(printed, ["K", "W", "e", "m", "27", "10", "365"])) == [None] * 7


@pytest.mark.parametrize(("shape", "place"), [((400, 200), (275, 50)), ((800, 800), (600, 500))])
def test_two_digits_far_apart_are_several_digits(read, shape, place):
    sheet = Image.new("L", shape, 230)
    sheet.paste(30, (25, 50), Image.fromarray(PICTURES[4]).resize((100, 100)))
    pairs = [sheet.copy() for _ in range(3)]
    for pair, digit in zip(pairs, (2, 5, 7), strict=True):
        pair.paste(30, place, Image.fromarray(PICTURES[digit]).resize((100, 100)))
    assert read([sheet, *pairs]) == [4, None, None, None]


def test_a_blank_and_a_photo_have_no_digit():
    portrait = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    blank = KINDS["photo_blank"](PICTURES[0], np.random.default_rng(0))
    rows = mnist.load().predict([portrait, blank, np.zeros((1, 1), np.uint8), Image.new("L", (900, 3), 255)])
    assert rows == [{"digit": None, "confidence": 0.0}] * 4


@pytest.mark.parametrize("corner", [(0, 0), (0, 1), (1, 0), (1, 1), (0.5, 0), (0, 0.5), (0.5, 1), (1, 0.5)])
def test_a_stroke_on_the_rim_is_part_of_the_digit(read, corner):
    random, pads = np.random.default_rng(0), []
    for digit in (2, 5, 6, 7):
        ink = Image.fromarray(demo.draw(digit, random, size=260, pen=0.1))
        ink = ink.crop(ink.getbbox())
        pads.append(Image.new("L", (320, 320), 255))
        pads[-1].paste(0, tuple(np.int32(np.multiply(corner, np.subtract(326, ink.size)) - 3)), ink)
    assert read(pads) == [2, 5, 6, 7]


def test_fine_tuning_learns_a_hand_that_the_ready_model_misreads(tmp_path, read):
    """This writer's 0 is a cross."""
    random = np.random.default_rng(0)

    def written(label):
        if label == "0":
            picture = Image.new("L", (90, 70), 220)
            for ends in ((30, 15, 60, 55), (60, 15, 30, 55)):
                ImageDraw.Draw(picture).line(list(ends + random.normal(0, 3, 4)), 50, 3)
            return picture
        return printed(random.choice(list("KMW"))) if label == "null" else 255 - demo.draw(3, random)

    for label in ("0", "3", "null"):
        (tmp_path / "mine" / label).mkdir(parents=True)
        for index in range(12):
            picture = Image.fromarray(np.asarray(written(label)))
            picture.rotate(index - 6, fillcolor=picture.getpixel((0, 0))).save(
                tmp_path / f"mine/{label}/{index}.png"
            )
    new = [written(label) for label in ("0", "0", "3", "null")] + list(PICTURES[[2, 5, 8]])
    assert read(new[:2]) == [None, None]
    config, run = "configs/mnist_photo.py:fine_tune", tmp_path / "run"
    results, model = mnist.fit(config, run, data__source=str(tmp_path / "mine"), photo__drawn=200)
    assert [model.predict(picture)[0]["digit"] for picture in new] == [0, 0, 3, None, 2, 5, 8]
    assert task.evaluate(run)["test"] == pytest.approx(results["test"])
    assert json.loads((run / "tables.json").read_text())["test"]["labels"] == [*"0123456789", "null"]


def test_labels_that_are_not_digits_are_refused(tmp_path, write_idx):
    source = write_idx(tmp_path / "data", train=(PICTURES, LABELS + 2))
    with pytest.raises(UserError, match="0 to 9 and null, not 10, 11"):
        mnist.fit("configs/mnist_photo.py", tmp_path / "run", data__source=str(source))
