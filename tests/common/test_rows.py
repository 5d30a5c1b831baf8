import csv
import io
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from common.data import images
from common.errors import UserError
from common.serving import rows
from common.serving.predictor import Predictor, find_pictures


class Widths(Predictor):
    columns, batch_size = ("width",), 2

    def prepare(self, image):
        return images.load(image).full_size[0]

    def predict_prepared(self, inputs):
        return [{"width": width} for width in inputs]


def test_bad_files_get_errors_and_names_stay_text(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("deep").mkdir()
    for name, width in {"=1+1.png": 5, "deep/c.PNG": 6, "z.png": 7}.items():
        Image.new("L", (width, 3)).save(name, "PNG")
    for name in ("a.jpg", "b.jpg", "._z.png", ".DS_Store", "notes.txt"):
        Path(name).touch()
    assert rows.deliver(Widths(), find_pictures([Path()]), rows.write_csv) == 2
    printed = [
        (r["file"], r["width"], r["error"][:5]) for r in csv.DictReader(io.StringIO(capsys.readouterr().out))
    ]
    assert printed == [
        ("'=1+1.png", "5", ""),
        ("a.jpg", "", "a.jpg"),
        ("b.jpg", "", "b.jpg"),
        ("deep/c.PNG", "6", ""),
        ("z.png", "7", ""),
    ]


def test_a_path_that_cannot_be_looked_at_fails_in_its_own_row(tmp_path):
    Image.new("L", (5, 3)).save(tmp_path / "a.png")
    bad, good = Widths().stream(find_pictures([tmp_path / ("long" * 99), tmp_path / "a.png"]))
    assert isinstance(bad, UserError) and good == {"width": 5}


class Stoppable(Widths):
    """Fails at a picture of the width `fatal`, as a kill would stop it."""

    def __init__(self, fatal=0, model="first"):
        self.fatal, self.read, self.folder = fatal, [], SimpleNamespace(digest=lambda: model)

    def predict_prepared(self, inputs):
        if self.fatal in inputs:
            raise KeyboardInterrupt
        self.read += inputs
        return super().predict_prepared(inputs)


@pytest.mark.parametrize("write", [rows.write_jsonl, rows.write_csv])
def test_a_stopped_prediction_goes_on_and_gives_the_same_file(tmp_path, capsys, write):
    files, output = [tmp_path / f"{width}.png" for width in range(1, 10)], tmp_path / "out" / "rows"
    for width, file in enumerate(files[1:], 2):  # the first is missing
        Image.new("L", (width, 3)).save(file)
    with pytest.raises(KeyboardInterrupt):
        rows.deliver(Stoppable(fatal=7), files, write, output)
    assert not output.exists()
    with output.with_suffix(".unfinished").open("ab") as journal:
        journal.write(b'["half a li')
    for other in ({"predictor": Stoppable(model="second")}, {"predictor": Stoppable(), "options": {"a": 1}}):
        with pytest.raises(UserError, match="another model"):
            rows.deliver(files=files, write=write, output=output, **other)

    Image.new("L", (1, 3)).save(files[0])
    Image.new("L", (300, 3)).save(files[2])
    assert rows.deliver(resumed := Stoppable(), files, write, output) == 0
    assert resumed.read == [1, 300, 7, 8, 9]
    rows.deliver(Widths(), files, write)
    assert output.read_bytes().decode() == capsys.readouterr().out
    assert [*output.parent.iterdir()] == [output]


def test_a_file_that_appears_meanwhile_is_not_replaced_and_the_rows_are_kept(tmp_path):
    Image.new("L", (5, 3)).save(file := tmp_path / "a.png")
    output = tmp_path / "rows"
    with pytest.raises(UserError, match="exists already"):
        rows.deliver(Stoppable(), [file], lambda *_: output.write_text("someone else's"), output)
    assert output.rename(tmp_path / "theirs").read_text() == "someone else's"
    rows.deliver(resumed := Stoppable(), [file], output=output)
    assert not resumed.read and '"width": 5' in output.read_text()


@pytest.mark.parametrize(("shape", "count"), [((9, 8), 1), ((9, 8, 3), 1), ((3, 9, 8), 3), ((5, 9, 8, 3), 5)])
def test_one_array_is_a_picture_or_a_batch(shape, count):
    assert Widths().predict(np.zeros(shape, np.uint8)) == [{"width": 8}] * count


def test_the_library_raises_for_a_bad_picture():
    with pytest.raises(UserError, match=r"absent\.png"):
        Widths().predict(["absent.png"])


def test_a_row_says_when_only_the_first_frame_was_read(tmp_path):
    first, second = (Image.new("L", (5, 3), level) for level in (0, 255))
    first.save(tmp_path / "a.gif", save_all=True, append_images=[second])
    animated, still = Widths().predict([tmp_path / "a.gif", first])
    assert "first of its frames" in animated["note"] and still == {"width": 5}
