"""A photo with several numbers: none may be taught as "no number", and any is a fair answer."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from PIL import Image

from common.errors import UserError
from svhn.data import sources
from svhn.data.photos import Photos, partition
from svhn.models import detector
from svhn.models.readers.base import Reading
from svhn.scoring.evaluation import Evaluation, evaluate
from svhn.training import photo as training
from svhn.training import scenes
from svhn.training.base import Mixture
from tests.svhn.format1 import write_digit_struct

# Each number is a patch of its own grey, on black.
NUMBERS = {"12": ((70, 60, 100, 90), 100), "345": ((101, 70, 131, 82), 255), "6": ((20, 20, 40, 50), 60)}


def write_table(folder, counts, splits=None):
    """Photo n has the first `counts[n]` of the numbers."""
    lines = []
    for index, count in enumerate(counts):
        picture = Image.new("L", (200 + index, 130))
        for number, (box, grey) in list(NUMBERS.items())[:count]:
            picture.paste(grey, box)
            split = splits[number] if splits else "train"
            lines.append(",".join([f"{index}.png", number, *map(str, box), split]))
        picture.save(folder / f"{index}.png")
    (folder / "t.csv").write_text("\n".join(["image,number,left,top,right,bottom,split", *lines]))
    return str(folder / "t.csv")


def photos_of(folder, counts):
    return Photos.whole(sources.prepare(write_table(folder, counts), True, 1, "train")["train"])


def test_a_photo_is_stored_once_and_gives_a_crop_for_each_number(tmp_path):
    photos = photos_of(tmp_path, [2, 1, 3])
    assert photos.numbers() == [["12", "345"], ["12"], ["12", "345", "6"]]
    each = photos.once_per_number()
    gather = each.arrays("grey", lambda photo: {"grey": np.median(photo.crop())})
    assert [each[row].number for row in range(len(each))] == ["12", "12", "12", "345", "345", "6"]
    assert gather(np.arange(6))["grey"].tolist() == [100, 100, 100, 255, 255, 60]
    assert each[5].other_boxes.tolist() == [list(NUMBERS[number][0]) for number in ("12", "345")]


def test_boxes_of_one_photo_in_two_splits_are_refused(tmp_path):
    table = write_table(tmp_path, [2], splits={"12": "train", "345": "validation"})
    with pytest.raises(UserError, match=r"0.png has some boxes in train .* others in validation"):
        sources.prepare(table, True, 1)


def test_identical_files_with_different_boxes_are_one_photo(tmp_path):
    for name, grey in {"a": 0, "b": 0, "c": 0, "d": 99, "e": 99}.items():
        Image.new("L", (90, 40), grey).save(tmp_path / f"{name}.png")
    rows = ["a.png,12,0,0,20,20,validation", "b.png,3,50,0,70,20,train", "c.png,12,1,0,20,21,train"]
    rows += ["d.png,4,0,0,20,20,train", "e.png,4,0,1,20,20,validation"]  # mere copies, which stay as given
    (tmp_path / "t.csv").write_text("\n".join(["image,number,left,top,right,bottom,split", *rows]))
    data = sources.prepare(str(tmp_path / "t.csv"), True, 1)
    assert (data["train"].column("number"), data["validation"].column("number")) == (["12 3", "4"], ["4"])


def test_a_photo_that_format_1_lists_twice_stays_in_one_split(tmp_path):
    entries = []
    for index in range(8):
        Image.new("L", (60, 30), index).save(tmp_path / f"{index}.png")
        entries.append((f"{index}.png", "12", [[0, 0, 9, 20], [9, 2, 20, 22]]))
        entries.append((f"{index}.png", "3", [[40, 0, 50, 20]]))
    write_digit_struct(tmp_path / "digitStruct.mat", entries)
    train, validation = partition(sources.prepare(str(tmp_path), True, 1), folds=2, fold=0).values()
    assert len({*train.column("name"), *validation.column("name")}) == len(train + validation) == 8
    assert (train[0].box.tolist(), train[0].other_boxes.tolist()) == ([0, 0, 20, 22], [[40, 0, 50, 20]])


def test_scenes_show_another_number_only_inside_a_box_that_they_give(tmp_path, monkeypatch):
    monkeypatch.setattr(scenes, "scenery", lambda rng, size, textures: textures[0].resize(size))
    mixture = Mixture(photos_of(tmp_path, [2] * 16), Photos([]), 0, batch_size=8, seed=0)
    load, shown = scenes.Scenes(mixture, slots=3).batch, 0
    for batch in map(load, range(60)):
        for scene, digits, (other,) in zip(
            batch["scenes"], batch["digits"], batch["other_boxes"], strict=True
        ):
            if digits[0] == 1:  # then the white patch is the other number
                points = np.argwhere(scene > 200)[:, ::-1] + 0.5
                assert ((points > other[:2] - 1) & (points < other[2:] + 1)).all()
                shown += len(points) > 0
    assert shown > 100


def test_the_detector_is_not_punished_for_finding_another_number():
    box, others = np.float32([[8, 8, 32, 24]]), np.float32([[[48, 24, 72, 40], [scenes.NOWHERE] * 4]])

    def presence(scores):
        return training.detection_losses(scores, np.zeros((1, 7, 20, 4)), box, others)["presence_loss"]

    (slopes,) = jax.jit(jax.grad(presence))(np.zeros((1, 7, 20), "f4"))
    assert (slopes[1:3, 2] < 0).all()  # the number itself must be found
    assert (slopes[3:5, 6:9] == 0).all()
    assert (slopes[:, 10:] > 0).all()


def test_no_number_is_taught_as_a_false_alarm():
    scores = np.zeros((4, 7, 20), "f4")
    scores[:, 3, 4], scores[:, 1, 9] = 9, 8  # the two numbers
    scores[1, 2, 15], scores[2, 5, 14] = 2, 1
    centres = detector.cell_centres(7, 20)
    found = np.broadcast_to(np.concatenate([centres - 9, centres + 9], axis=-1), (4, 7, 20, 4))
    choose = jax.jit(training.false_alarms, static_argnums=3)
    owners, mistakes = choose(scores, found, found[:, [3, 1], [4, 9]], 2)
    assert owners.tolist() == [1, 2]
    np.testing.assert_array_equal(mistakes, [found[1, 2, 15], found[2, 5, 14]])


@pytest.mark.parametrize(
    ("takes_crops", "answer", "expected"),
    [(False, "12", [1, 1]), (False, "345", [1, 0]), (False, "6", [0, 0]), (True, "345", [0, 0, 1])],
)
def test_any_number_of_a_photo_is_right_but_a_crop_has_only_its_own(tmp_path, takes_crops, answer, expected):
    reader = SimpleNamespace(takes_crops=takes_crops, batch_size=4, max_digits=5, prepare=lambda image: image)
    reader.read = lambda _, inputs: [[Reading(answer, (1.0,), (0, 0, 9, 9))]] * len(inputs)
    evaluation = evaluate(reader, {}, photos_of(tmp_path, [2, 1]))
    assert evaluation.correct.tolist() == expected
    assert evaluation.scores()["sequence_accuracy"] == np.mean(expected)


def test_precision_and_recall_count_each_box_once_and_in_its_place(tmp_path):
    def at(number, place):
        return Reading(number, (1.0,), NUMBERS[place][0])

    found = [
        [at("345", "345"), at("12", "12"), at("12", "12"), at("6", "12")],  # a repeat, and a wrong place
        [at("12", "12"), at("12345+", "6")],  # a flag is no answer
        [at("17", "12")],
        [],
    ]
    reader = SimpleNamespace(takes_crops=False, max_digits=5)
    scores = Evaluation(photos_of(tmp_path, [3, 1, 2, 1]), found, reader).scores()
    assert (scores["precision"], scores["recall"], scores["sequence_accuracy"]) == (3 / 6, 3 / 7, 2 / 4)
