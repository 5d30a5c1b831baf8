"""The limit on digits follows the training numbers."""

import json

import numpy as np
import pytest
from PIL import Image

from common import config as configs
from common.training import loop
from svhn import task
from svhn.config import Settings
from svhn.data import sources
from svhn.data.photos import Part, Photos
from svhn.models import decoding
from svhn.training import digit_limit
from tests.svhn.format1 import write_split


class Started(Exception):
    pass


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts a run on a table of these numbers. Returns its stored settings, and its first batch."""

    def stop(job, run):
        raise Started(job.phases[0].load(0))

    def start(name, train, held_out="1", **overrides):
        lines = ["image,number,box,split"]
        for index, number in enumerate([*train, held_out]):
            pixels = np.random.default_rng(index).integers(256, size=(30, 90), dtype=np.uint8)
            Image.fromarray(pixels).save(tmp_path / f"{index}.png")
            split = "train" if index < len(train) else "validation"
            lines.append(f'{index}.png,{number},"[5, 5, 85, 25]",{split}')
        (tmp_path / "t.csv").write_text("\n".join(lines))
        overrides |= {"data.source": str(tmp_path / "t.csv"), "data.synthetic_share": "0"}
        with pytest.raises(Started) as started:
            task.train(configs.load(f"svhn_{name}.py", overrides, Settings), tmp_path / "run")
        return task.TASK.open(tmp_path / "run" / "model").settings, started.value.args[0]

    monkeypatch.setattr(loop, "fit", stop)
    return start


@pytest.mark.parametrize(("name", "width"), [("report", 50), ("crop", 104), ("photo", 112)])
def test_the_longest_training_number_is_taught_whole(start, name, width):
    settings, batch = start(name, ["12", "777777777777"], held_out="1" * 14)
    assert (settings.max_digits, settings.model.size[1]) == (12, width)
    assert set((batch["digits"] != decoding.BLANK).sum(axis=1)) == {2, 12}


def test_short_numbers_keep_the_usual_model(start):
    settings, _ = start("photo", ["1", "23"])
    assert (settings.max_digits, settings.model.size) == (5, (32, 56))


def test_a_limit_that_was_asked_for_stands_with_a_warning(start, caplog):
    assert start("crop", ["1", "1234567"], max_digits="5")[0].max_digits == 5
    assert "1 of the 2 training numbers" in caplog.text


@pytest.mark.parametrize(("longest", "limit", "width"), [("1", 7, 64), ("1" * 9, 9, 80)])
def test_a_fine_tuned_model_keeps_its_parents_limit_or_outgrows_it(start, tmp_path, longest, limit, width):
    start("crop", ["1234567"], **{"model.depth": "2"})
    parent = task.TASK.open((tmp_path / "run").rename(tmp_path / "parent"))
    parent.model.save_arrays({"params": {"kernel": np.ones(1)}})
    settings, _ = start("crop", [longest], init_from=str(parent.path))
    assert (settings.max_digits, settings.model.size[1], settings.model.depth) == (limit, width, 2)


def test_svhns_one_long_number_leaves_the_limit_but_a_set_of_them_moves_it(tmp_path):
    write_split(tmp_path / "train", ["12", "135458"])
    split = sources.prepare(str(tmp_path), True, 1)["train"]
    for short, limit in ((30_000, 5), (300, 6)):
        photos = Photos([Part(split, np.array([0] * short + [1]))])
        assert digit_limit.settle(Settings(), photos, False, None).max_digits == limit
        assert digit_limit.settle(Settings(), photos, True, None).max_digits == 6


def test_a_run_of_format_1_resumes_with_the_limit_that_it_began_with(tmp_path):
    write_split(tmp_path / "train", ["1234567"])
    photos = Photos.whole(sources.prepare(str(tmp_path), True, 1)["train"])
    (tmp_path / "manifest.json").write_text(json.dumps({"format": "optotype", "format_version": 1}))
    (tmp_path / "config.json").write_text(json.dumps({"task": "svhn", "max_digits": 5}))
    assert digit_limit.settle(Settings(), photos, True, tmp_path) == Settings(max_digits=5)
