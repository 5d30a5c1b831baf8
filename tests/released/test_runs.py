"""Run folders that the released code wrote predict the same, evaluate and resume."""

import importlib
import json
import logging
import shutil

import pytest

from launch.commands import find_task
from tests.released.cases import CASES, OWN_DATA

ALL = CASES | OWN_DATA | {"eager_photo": CASES["photo"]}
WAYS = ("with its workdir", "from its config.json", "in its default folder")
STOPS = [(name, step) for name, case in CASES.items() for step in case.stops]


def read_json(path):
    return json.loads(path.read_text())


def assert_holds(found, expected):
    """Every released field is there, with its value. New fields are fine."""
    for row, wanted in zip(found, expected, strict=True):
        for name, value in wanted.items():
            if isinstance(value, dict):
                assert_holds([row[name]], [value])
            elif isinstance(value, float):  # confidences are rounded to four places
                assert row[name] == pytest.approx(value, rel=1e-4, abs=2e-4), name
            else:
                assert row[name] == value, name


def assert_predicts_as_released(released, name, folder):
    pictures = sorted(released.glob(f"pictures/{ALL[name].task}/*"))
    rows = importlib.import_module(ALL[name].task).load(folder).predict(pictures)
    assert_holds(rows, read_json(released / f"finished/{name}.json"))


def assert_scores_as_released(released, name, results):
    expected = read_json(released / f"finished/{name}/results.json")
    assert_holds(results.values(), [expected[split] for split in results])


def losses(folder):
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return {row["step"]: row["loss"] for row in rows if "loss" in row}


@pytest.mark.parametrize("name", CASES)
def test_a_finished_run_predicts_and_scores_the_same(released, command_here, tmp_path, name):
    folder = shutil.copytree(released / "finished" / name, tmp_path / "moved")
    assert_predicts_as_released(released, name, folder)
    for split, flags in {"test": [], "validation": ["--split=validation"]}.items():
        done = command_here(f"{CASES[name].task}.evaluate", f"--workdir={folder}", *flags)
        assert done.returncode == 0, done.stderr
        assert_scores_as_released(released, name, {split: json.loads(done.stdout)[split]})


@pytest.mark.parametrize("name", ["learning_encoder", "frozen_encoder", "crop", "cnn"])
def test_a_run_is_exported_as_a_model_folder(released, tmp_path, name):
    find_task(CASES[name].task).export(released / "finished" / name, tmp_path)
    assert_predicts_as_released(released, name, tmp_path)
    assert not (tmp_path / "seen.safetensors").exists()
    assert ("non-commercial" in (tmp_path / "README.md").read_text()) == (name == "crop")


def test_a_photo_model_finds_the_same_numbers(released):
    assert_predicts_as_released(released, "eager_photo", released / "finished/eager_photo")


@pytest.mark.parametrize(("name", "step", "way"), [(*stop, WAYS[n % 3]) for n, stop in enumerate(STOPS)])
def test_an_interrupted_run_resumes_to_the_same_result(
    released, command_here, tmp_path, monkeypatch, caplog, name, step, way
):
    case = CASES[name]
    (folder,) = shutil.copytree(released / f"interrupted/{name}/{step}", tmp_path / "runs").iterdir()
    flags = [f"--config=configs/{case.file}"]
    flags += [f"--config.{key}={value}" for key, value in case.overrides(released).items()]
    if way != "in its default folder":
        folder = folder.rename(folder.with_name("moved"))
        flags = flags if way == "with its workdir" else [f"--config={folder / 'config.json'}"]
        flags.append(f"--workdir={folder}")
    monkeypatch.chdir(tmp_path)
    with caplog.at_level(logging.INFO, "optotype"):
        done = command_here(f"{case.task}.train", *flags)
    assert done.returncode == 0, done.stderr
    assert f"Resuming from step {step} " in caplog.text and list(folder.parent.iterdir()) == [folder]
    assert losses(folder) == pytest.approx(losses(released / "finished" / name), rel=1e-4)
    results = read_json(folder / "results.json")
    assert_scores_as_released(released, name, {split: results[split] for split in ("validation", "test")})
    assert_predicts_as_released(released, name, folder)


@pytest.mark.parametrize("name", OWN_DATA)
def test_a_run_on_edited_copies_predicts_and_is_never_scored_on_what_it_trained_on(
    released, command_here, tmp_path, name
):
    """Today's rule may split such data otherwise. Then the run keeps its own split, or is not scored."""
    folder = shutil.copytree(released / "finished" / name, tmp_path / "moved")
    assert_predicts_as_released(released, name, folder)
    for split, before in read_json(folder / "results.json").items():
        done = command_here(f"{OWN_DATA[name].task}.evaluate", f"--workdir={folder}", f"--split={split}")
        if done.returncode:
            assert not done.stdout and "--source" in done.stderr.splitlines()[-1]
        else:
            scores = json.loads(done.stdout)[split]
            assert scores["images_trained_on"] <= before["images_trained_on"] and scores["images"]
