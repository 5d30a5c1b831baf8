"""Devices and processes change where the work is done, and nothing else."""

import json
import shutil
from functools import cache

import numpy as np
import pytest

import mnist
import svhn.task
from common.config import flatten
from mnist.data import demo
from tests.scale import gradients
from tests.scale.cases import CASES, TWO_BY_TWO, train_here, words

NOT_COMPARED = ("phase", "split", "seconds", "examples_per_second", "input_share")

pytestmark = pytest.mark.usefixtures("unoptimised")


@pytest.fixture(scope="module")
def trained(command, tmp_path_factory):
    @cache
    def folder(task, layout):
        workdir = tmp_path_factory.mktemp(task)
        if layout == "1":
            return train_here(task, workdir)
        launcher = TWO_BY_TWO if layout == "2x2" else []
        done = command(*launcher, *words(task, workdir), JAX_NUM_CPU_DEVICES="4")
        assert done.returncode == 0, done.stderr
        assert ("4 x cpu on 2 hosts" if launcher else "4 x cpu\n") in done.stderr
        assert json.loads(done.stdout) == json.loads((workdir / "results.json").read_text())
        return workdir

    return folder


def assert_close(found, expected):
    for row, wanted in zip(found[0], expected[0], strict=True):
        numbers = [
            {name: value for name, value in r.items() if name not in NOT_COMPARED} for r in (row, wanted)
        ]
        assert numbers[0] == pytest.approx(numbers[1], rel=1e-4, abs=1e-5)
    assert dict(flatten(found[1])) == pytest.approx(dict(flatten(expected[1])), rel=1e-3, abs=1e-4)
    for name, array in expected[2].items():
        np.testing.assert_allclose(found[2][name], array, rtol=1e-3, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("layout", ["4", "2x2"])
@pytest.mark.parametrize("task", ["captioning", "mnist"])
def test_losses_scores_and_weights_are_those_of_one_device(trained, read, task, layout):
    assert_close(read(trained(task, layout)), read(trained(task, "1")))


def test_full_size_gradients_at_equal_weights_are_those_of_one_device(command, tmp_path):
    done = command("tests.scale.gradients", tmp_path, JAX_NUM_CPU_DEVICES="4")
    assert done.returncode == 0, done.stderr
    errors = {}
    for task in gradients.FULL_SIZE:
        found, expected = np.load(tmp_path / f"{task}.npz"), gradients.of(task, tmp_path / "one" / task)
        # A bias before a batch norm or a softmax has no gradient but rounding.
        least = 1e-3 * max(map(np.linalg.norm, expected.values()))
        for name, array in expected.items():
            errors[task, name] = np.linalg.norm(found[name] - array) / max(np.linalg.norm(array), least)
    assert all(error < 5e-3 for error in errors.values()), max(errors.items(), key=lambda item: item[1])


def test_two_hosts_see_and_score_full_size_crops_as_one_device_does(trained, read):
    """Only at equal weights: test_learning.py says why."""
    (rows, results, _), expected = read(trained("svhn", "2x2")), read(trained("svhn", "1"))
    assert rows[0]["loss"] == pytest.approx(expected[0][0]["loss"], rel=1e-4)
    alone = svhn.task.evaluate(trained("svhn", "2x2"))["test"]
    assert dict(flatten(alone)) == pytest.approx(dict(flatten(results["test"])), rel=1e-3, abs=1e-4)


def test_two_processes_prepare_encode_and_evaluate_together(trained, read, command, tmp_path, empty_cache):
    changes = {"init_from": trained("captioning", "1"), "encoder.train": False, "encoder.views": 2}
    changes["self_critical.epochs"] = 0
    done = command(*TWO_BY_TWO, *words("captioning", tmp_path / "two", changes))
    assert done.returncode == 0, done.stderr
    scored = command(*TWO_BY_TWO, "captioning.evaluate", f"--workdir={tmp_path / 'two'}")
    assert json.loads(scored.stdout)["test"] == json.loads(done.stdout)["test"]
    shutil.rmtree(empty_cache / "features")
    assert_close(read(tmp_path / "two"), read(train_here("captioning", tmp_path / "one", changes)))


def test_a_step_equals_plain_pmap(command):
    done = command("tests.scale.pmap_reference", JAX_NUM_CPU_DEVICES="4")
    assert done.returncode == 0, done.stderr
    errors = json.loads(done.stdout)
    assert len(errors) == 4 and max(errors.values()) < 1e-4, errors


@pytest.mark.parametrize("task", CASES)
def test_a_seed_fixes_every_bit(trained, read, task, tmp_path):
    weights = read(trained(task, "1"))[2]
    np.testing.assert_equal(read(train_here(task, tmp_path / "same"))[2], weights)
    other = read(train_here(task, tmp_path / "other", {"seed": 1}))[2]
    assert all((other[name] != weights[name]).any() for name in weights if name.endswith("kernel"))


def test_a_run_saved_on_four_devices_resumes_on_two_and_predicts_on_one(trained, read, command, tmp_path):
    moved = shutil.copytree(trained("mnist", "4"), tmp_path / "moved")
    done = command(*words("mnist", moved, {"epochs": 3}), JAX_NUM_CPU_DEVICES="2")
    assert "Resuming from step 8 of 24" in done.stderr and "'4 x cpu' and is now '2 x cpu'" in done.stderr
    unbroken = train_here("mnist", tmp_path / "unbroken", {"epochs": 3})
    assert_close(read(moved), read(unbroken))
    found, expected = (mnist.load(run).predict(demo.digits(9, seed=5)[0]) for run in (moved, unbroken))
    assert found == [pytest.approx(row, abs=1e-3) for row in expected]


@pytest.mark.parametrize(
    ("flags", "environment", "message"),
    [
        ([], {"JAX_NUM_CPU_DEVICES": "3"}, "config.batch_size to a multiple of 3, such as 18"),
        (
            ["--platform=tpu"],
            {"JAX_PLATFORMS": "cpu"},
            "--platform=tpu was asked for, but JAX found only cpu",
        ),
        ([], {"JAX_PLATFORMS": "cuda", "CUDA_VISIBLE_DEVICES": ""}, "JAX cannot start cuda"),
        (["--processes=2"], {}, "Give --coordinator"),
    ],
)
def test_what_the_devices_cannot_do_is_refused_at_once(command, tmp_path, flags, environment, message):
    done = command(*words("mnist", tmp_path / "run"), *flags, **environment)
    assert done.returncode == 1 and message in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr and not (tmp_path / "run").exists()
