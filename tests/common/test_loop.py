"""The real loop and run folder, on a toy."""

import gzip
import json
import os
import shutil
import signal
from contextlib import nullcontext

import numpy as np
import pytest

from common import config as configs
from common.data.batches import Plan
from common.errors import UserError
from common.runs import run as runs
from common.training.checkpoints import Checkpoints
from tests.common.toy import TRUTH, Crash, Toy, fit, losses, toy_config


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return fit(tmp_path_factory.mktemp("unbroken"))


def test_it_learns_and_the_seed_matters(unbroken, tmp_path):
    np.testing.assert_allclose(unbroken[0]["params"]["w"], TRUTH, atol=0.3)
    assert (fit(tmp_path, toy_config(seed=1))[0]["params"]["w"] != unbroken[0]["params"]["w"]).all()


@pytest.mark.parametrize("moment", [("first", 5), ("first", 9), ("second", 0), ("second", 9)])
def test_a_crashed_run_resumes_exactly(unbroken, tmp_path, moment):
    def crash(phase, step, batch):
        if (phase, step) == moment:
            raise Crash
        return batch

    with pytest.raises(Crash):
        fit(tmp_path, hook=crash)
    model, run = fit(tmp_path)
    np.testing.assert_equal(model, unbroken[0])
    assert losses(run) == losses(unbroken[1])


def test_sigterm_saves_at_once(unbroken, tmp_path):
    def terminate(phase, step, batch):
        if step == 2:
            os.kill(os.getpid(), signal.SIGTERM)
        return batch

    with pytest.raises(SystemExit, match="143"):
        fit(tmp_path, hook=terminate)
    assert Checkpoints(tmp_path / "checkpoints").latest_step() == 3
    np.testing.assert_equal(fit(tmp_path)[0], unbroken[0])


def test_a_signal_during_the_last_validation_is_not_lost(tmp_path):
    def scores():
        yield from range(5)
        yield signal.raise_signal(signal.SIGTERM) or 5

    with pytest.raises(SystemExit, match="143"):
        fit(tmp_path, scores=scores())


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(unbroken, tmp_path):
    with pytest.raises(UserError, match=r"not finite at step 11\. The checkpoint of step 6 is kept"):
        fit(tmp_path, hook=lambda phase, step, batch: batch * np.nan if step == 10 else batch)
    np.testing.assert_equal(fit(tmp_path)[0], unbroken[0])


def test_the_best_model_is_kept_and_not_the_last(tmp_path):
    model, run = fit(tmp_path, scores=iter([1, 5, 2, 3, 4, 0]))
    assert run.model.notes() == {"step": 8, "score": 5}
    assert 6 < model["stats"]["calls"] <= 8


def test_another_experiment_is_refused_with_the_difference(unbroken):
    folder = unbroken[1].path
    with pytest.raises(UserError, match=r"config\.seed was 0 and is now 1"):
        fit(folder, toy_config(seed=1))
    with (
        pytest.raises(UserError, match="fingerprint of the data"),
        runs.start(toy_config(), folder, {"data": "x"}),
    ):
        pass
    assert json.loads((folder / "config.json").read_text())["seed"] == 0


@pytest.mark.parametrize("change", [{"weights": 2.0}, {"source": "another teacher"}])
def test_a_setting_counts_whatever_its_name(unbroken, change):
    with pytest.raises(UserError, match="holds a different run"):
        fit(unbroken[1].path, toy_config(**change))


def test_a_setting_that_a_stored_run_lacks_had_its_default(unbroken, tmp_path):
    folder, stored = shutil.copytree(unbroken[1].path, tmp_path / "run"), unbroken[1].read_json("config.json")
    del stored["seed"]
    (folder / "config.json").write_text(json.dumps(stored))
    with pytest.raises(UserError, match=r"config\.seed was 0 and is now 1"):
        fit(folder, toy_config(seed=1))


def test_a_phase_cannot_be_added_before_one_that_has_run(tmp_path):
    with runs.start(toy_config(third={"epochs": 1}), tmp_path, {}) as run:
        run.model.save_arrays({"w": TRUTH})
    longer = toy_config(third={"epochs": 1}, a_second={"epochs": 1})
    with pytest.raises(UserError, match="epochs was"), runs.start(longer, tmp_path, {}):
        pass


def test_frozen_weights_are_used_but_neither_changed_nor_stored(unbroken):
    model, run = unbroken
    np.testing.assert_array_equal(model["teacher"]["w"], TRUTH)
    assert set(run.model.load_arrays()) == {"params", "stats"}
    (layout,) = run.path.glob("checkpoints/*/default/_METADATA")
    assert "params" in layout.read_text() and "teacher" not in layout.read_text()


def test_a_lost_model_file_is_made_again_from_the_checkpoint(unbroken, tmp_path, caplog):
    folder = shutil.copytree(unbroken[1].path, tmp_path / "run")
    (folder / "model/model.safetensors").unlink()
    model, run = fit(folder)
    np.testing.assert_allclose(model["params"]["w"], TRUTH, atol=0.3)
    assert run.model.notes()["step"] == 24 and "was missing" in caplog.text


def test_a_checkpoint_past_the_end_is_refused(unbroken, tmp_path, monkeypatch):
    folder = shutil.copytree(unbroken[1].path, tmp_path / "run")
    monkeypatch.setattr(Plan, "steps", lambda *_: 6)
    with pytest.raises(UserError, match="step 24, but this run has 12 steps"):
        fit(folder)


def test_the_default_folder_follows_the_result_and_not_the_logging(tmp_path, monkeypatch):
    def folder(data="toy", **changes):
        with runs.start(toy_config(**changes), None, {"data": data}) as run:
            return run.path

    monkeypatch.chdir(tmp_path)
    assert folder() == folder(log={"every_steps": 9}) == folder(data="toy", name="run")
    assert len({folder(), folder(seed=1), folder(data="other")}) == 3


def test_a_busy_or_foreign_folder_is_refused(tmp_path):
    with runs.start(toy_config(), tmp_path / "run", {}), pytest.raises(UserError, match="Another process"):
        fit(tmp_path / "run")
    (tmp_path / "manifest.json").write_text("{}")
    with pytest.raises(UserError, match="something other than a run"):
        fit(tmp_path)
    assert (tmp_path / "manifest.json").read_text() == "{}"


def test_a_run_that_never_got_going_can_be_started_with_other_settings(tmp_path):
    with pytest.raises(UserError, match="No checkpoint had been saved"):
        fit(tmp_path, hook=lambda phase, step, batch: batch * np.nan)
    with runs.start(toy_config(seed=1), tmp_path, {"data": "toy"}):
        assert json.loads((tmp_path / "config.json").read_text())["seed"] == 1


def test_a_relative_source_is_stored_in_full_but_a_name_is_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for source, stored in {"photos": str(tmp_path / "photos"), "mnist": "mnist"}.items():
        (tmp_path / source).mkdir()
        with runs.start(toy_config(data={"source": source}), tmp_path / "run", {}) as run:
            assert run.read_json("config.json")["data"]["source"] == stored


def test_resuming_keeps_the_record_of_how_the_run_began(unbroken, tmp_path):
    folder = shutil.copytree(unbroken[1].path, tmp_path / "run")
    began = unbroken[1].manifest | {"devices": ["TPU v4"]}
    (folder / "manifest.json").write_text(json.dumps(began))
    with runs.start(toy_config(), folder, {"data": "toy"}) as run:
        assert run.read_json("manifest.json") == began | {
            "resumed_with": [{"devices": unbroken[1].manifest["devices"]}]
        }


@pytest.mark.parametrize(
    ("schedule", "second_epochs", "change", "allowed"),
    [
        ("constant", 0, {"epochs": 4.0}, True),
        ("exponential", 0, {"epochs": 4.0}, True),
        ("constant", 0, {"epochs": 2.0}, False),
        ("cosine", 0, {"epochs": 4.0}, False),
        ("constant", 1, {"epochs": 4.0}, False),
        ("cosine", 0, {"a_second.epochs": 1.0}, True),
        ("constant", 1, {"third.epochs": 1.0}, True),
        ("constant", 1, {"a_second.epochs": 2.0}, False),
    ],
)
def test_a_run_is_extended_only_if_its_earlier_steps_stay(tmp_path, schedule, second_epochs, change, allowed):
    config = toy_config(optimizer={"schedule": schedule}, a_second={"epochs": second_epochs})
    with runs.start(config, tmp_path, {}) as run:
        run.model.save_arrays({"w": TRUTH})
        run.write_json("results.json", {})
    config = config.updated(change)
    with (
        nullcontext() if allowed else pytest.raises(UserError, match="epochs was"),
        runs.start(config, tmp_path, {}),
    ):
        pass
    assert (tmp_path / "results.json").exists() != allowed


def test_a_repeat_says_what_differs_from_the_first_run(unbroken, tmp_path, caplog):
    first = shutil.copytree(unbroken[1].path, tmp_path / "first")
    manifest = unbroken[1].read_json("manifest.json")
    manifest["packages"]["flax"] = "0.1"
    (first / "manifest.json").write_text(json.dumps(manifest))
    model, _ = fit(tmp_path / "again", configs.load(str(first / "config.json"), {}, Toy))
    np.testing.assert_equal(model, unbroken[0])
    assert "flax was '0.1' and is now" in caplog.text and "jax was" not in caplog.text


def test_the_profiler_traces_steps_and_changes_nothing(unbroken, tmp_path):
    model, _ = fit(tmp_path, toy_config(log={"profile_steps": 3}))
    np.testing.assert_equal(model, unbroken[0])
    (trace,) = tmp_path.glob("profile/**/perfetto_trace.json.gz")
    assert b"train_step" in gzip.decompress(trace.read_bytes())


def test_checkpoints_come_by_time(tmp_path):
    def crash(phase, step, batch):
        if step == 5:
            raise Crash
        return batch

    with pytest.raises(Crash):
        fit(tmp_path, toy_config(log={"checkpoint_seconds": 0.0, "checkpoint_steps": 0}), crash)
    assert Checkpoints(tmp_path / "checkpoints").latest_step() == 5  # not a log step
