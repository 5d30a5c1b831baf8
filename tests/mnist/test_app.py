"""The digit app with the ready model, in a browser and, through it, the uploads that all three apps share."""

import csv
import io
import re
import socket

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageOps
from playwright.sync_api import expect

import mnist
from tests.browser import FIREFOX, PHONE, fits_across, needs_chromium, open_app, screenshot, shows, upload

# As x and y in a box of 100 by 100, with y downwards.
STROKES = {
    2: "5,25 20,4 55,0 85,12 85,40 45,70 0,100 100,100",
    3: "5,8 50,0 90,12 85,35 40,48 95,60 95,88 50,100 0,90",
    4: "75,100 75,0 0,68 100,68",
    6: "80,0 30,15 0,55 10,92 55,100 100,82 85,52 45,48 2,68",
    7: "0,0 100,0 35,100",
}


def points(digit, left=0.3, top=0.2):
    """As shares of the pad's side."""
    return np.array([point.split(",") for point in STROKES[digit].split()], int) * (0.004, 0.006) + (
        left,
        top,
    )


def photo(digit):
    picture = Image.new("RGB", (150, 100), "white")
    ImageDraw.Draw(picture).line((100 * points(digit)).ravel().tolist(), "black", 6)
    return picture


@pytest.fixture(scope="module")
def reader():
    return mnist.load()


@pytest.fixture(scope="module")
def app(command, reader):
    """With a proxy that refuses every connection, which the app must not need."""
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        with open_app(command, "mnist", http_proxy=address, no_proxy="", NO_PROXY="") as page:
            yield page


@pytest.fixture
def photos(app):
    app.get_by_role("tab", name="Photo").click()
    return app


class Pad:
    def __init__(self, page):
        self.page, self.canvas, self.answer = page, page.locator("canvas"), page.locator("article:visible")

    def clear(self):
        self.page.get_by_role("button", name="Clear").click()
        expect(self.answer).to_have_count(0)

    def on_screen(self, shares):
        box = self.canvas.bounding_box()
        return (np.array(shares) * (box["width"] - 1) + (box["x"], box["y"]) + 0.5).tolist()

    def draw(self, shares):
        """Fast: with one move from corner to corner."""
        first, *rest = self.on_screen(shares)
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for point in rest:
            self.page.mouse.move(*point)
        self.page.mouse.up()

    def is_inked(self, *shares):
        pixels = np.asarray(screenshot(self.canvas))
        return [pixels[int(y * len(pixels)), int(x * len(pixels))].max() < 128 for x, y in shares]


@pytest.fixture
def pad(app):
    app.get_by_role("tab", name="Draw").click()
    pad = Pad(app)
    pad.clear()
    return pad


def test_a_drawing_keeps_its_own_answer(pad, app, tmp_path):
    pad.draw(points(3))
    expect(pad.answer).to_have_text(re.compile(r"^\s*3 \(\d+% sure"))
    photo(7).save(tmp_path / "seven.png")
    app.get_by_role("tab", name="Photo").click()
    with app.expect_file_chooser() as chooser:
        app.get_by_role("button", name="Choose photos").click()
    chooser.value.set_files(tmp_path / "seven.png")
    expect(app.locator("article:visible")).to_contain_text("7 (")
    app.get_by_role("tab", name="Draw").click()
    expect(pad.answer).to_contain_text("3 (")
    assert all(pad.is_inked(*points(3)))


@pytest.mark.parametrize("digit", STROKES)
def test_a_digit_along_any_edge_of_the_pad_is_read(pad, digit):
    """The pen runs on the rim, so that half of its width is lost."""
    edges, answers = {"left": (0, 0.2), "right": (0.6, 0.2), "top": (0.3, 0), "bottom": (0.3, 0.4)}, {}
    for edge, corner in edges.items():
        pad.clear()
        pad.draw(points(digit, *corner))
        answers[edge] = pad.answer.inner_text().split()[0]
    assert answers == dict.fromkeys(edges, str(digit))


def test_a_tap_leaves_a_dot_and_a_fast_stroke_keeps_its_start(pad):
    pad.draw([(0.8, 0.8)])
    pad.draw([(0.1, 0.1), (0.7, 0.1)])
    assert pad.is_inked((0.8, 0.8), (0.1, 0.1), (0.4, 0.1), (0.45, 0.45)) == [True, True, True, False]


@needs_chromium
def test_a_resting_finger_does_not_draw(pad, app):
    screen = app.context.new_cdp_session(app)

    def touch(kind, *shares):
        fingers = (
            [{"id": n, "x": x, "y": y} for n, (x, y) in enumerate(pad.on_screen(shares))] if shares else []
        )
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})

    touch("touchStart", (0.2, 0.1))
    touch("touchStart", (0.2, 0.1), (0.8, 0.9))
    touch("touchMove", (0.2, 0.5), (0.8, 0.88))
    touch("touchMove", (0.2, 0.9), (0.8, 0.9))
    touch("touchEnd")
    expect(pad.answer).to_be_visible()
    assert all(pad.is_inked((0.2, 0.1), (0.2, 0.5), (0.2, 0.9)))
    assert not any(pad.is_inked(*((x, y / 40) for x in (0.5, 0.8) for y in range(2, 39))))


@pytest.mark.parametrize("width", [280, 360])
def test_the_pad_fits_a_narrow_screen_and_inks_under_the_pen(pad, app, width):
    app.set_viewport_size(PHONE | {"width": width})
    try:
        expect(pad.canvas).to_be_in_viewport(ratio=1)
        pad.draw([(0.9, 0.9)])
        assert fits_across(app) and pad.is_inked((0.9, 0.9), (0.8, 0.8)) == [True, False]
    finally:
        app.set_viewport_size(PHONE)


def test_any_name_format_and_orientation_is_shown_upright_and_read(photos, reader, tmp_path):
    seven, files = photo(7), []
    for name, kind in {
        "IMG_0001.HEIC": "HEIF",
        "a.heic": "HEIF",
        "b.tif": "TIFF",
        "no_extension": "JPEG",
    }.items():
        files.append(tmp_path / name)
        pillow_heif.from_pillow(seven).save(files[-1]) if kind == "HEIF" else seven.save(files[-1], kind)
    for orientation, undoing in {3: 3, 5: 5, 6: 8, 8: 6}.items():
        turned, tags = seven.copy(), Image.Exif()
        turned.getexif()[ExifTags.Base.Orientation], tags[ExifTags.Base.Orientation] = undoing, orientation
        files.append(tmp_path / f"turned_{orientation}.jpg")
        ImageOps.exif_transpose(turned).save(files[-1], exif=tags)
    cards = upload(photos, *files)
    expect(cards.get_by_role("status")).to_have_text([re.compile(r"^7 \(")] * len(files))
    for file, picture in zip(files, cards.locator("img").all(), strict=True):
        assert shows(picture, seven), file


def test_each_file_gets_a_message_with_its_name_and_a_row_in_the_table(photos, reader, tmp_path):
    files = [
        tmp_path / name for name in ("=seven.png", "blank.png", "fake.jpg", "<b>{{7}}${7}.png", "empty.png")
    ]
    photo(7).save(files[0])
    Image.new("RGB", (60, 40), "white").save(files[1])
    for file, text in zip(files[2:], ("words", "words", ""), strict=True):
        file.write_text(text)
    errors = [str(error).replace(f"{tmp_path}/", "") for error in reader.stream(files[2:])]
    verdicts = upload(photos, *files).get_by_role("status")
    expect(verdicts).to_have_text([re.compile(r"^7 \("), "No digit found", *errors])
    link = photos.get_by_role("link", name="Download CSV")
    if not FIREFOX:  # which would put it among the user's own downloads
        with photos.expect_download() as download:
            link.click()
        assert download.value.suggested_filename == "answers.csv"
    table = list(csv.reader(io.StringIO(link.evaluate("async link => (await fetch(link.href)).text()"))))
    assert table == [
        ["file", "digit", "confidence", "error", "note"],
        ["'=seven.png", "7", str(reader.predict(files[0])[0]["confidence"]), "", ""],
        ["blank.png", "", "0.0", "", ""],
        *([file.name, "", "", error, ""] for file, error in zip(files[2:], errors, strict=True)),
    ]


@pytest.mark.parametrize(("event", "field"), [("drop", "dataTransfer"), ("paste", "clipboardData")])
def test_a_file_can_be_dropped_or_pasted_on_an_examples_answer(photos, event, field):
    photos.get_by_role("button", name="pencil.jpg").click()
    card = photos.locator("article:visible")
    expect(card).to_have_text([re.compile(r"8 \(\d+% sure\)\s*pencil.jpg")])
    card.locator("img").evaluate(
        """(picture, [name, field]) => {
            const carried = new DataTransfer();
            carried.items.add(new File(["words"], "notes.txt", { type: "text/plain" }));
            picture.dispatchEvent(Object.assign(new Event(name, { bubbles: true }), { [field]: carried }));
        }""",
        [event, field],
    )
    expect(card).to_have_text(re.compile(r"^\s*notes.txt is not a picture"))
