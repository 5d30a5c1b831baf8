import json

import numpy as np
import pytest

from launch.comparison import difference_intervals

SWEEP = """
task = "captioning"
config = "configs/demo.py"
seeds = 1
[variants]
slow = { optimizer.learning_rate = 1e-6, encoder.learning_rate = 1e-6 }
usual = {}
"""


def test_a_sweep_compares_its_runs_and_does_not_repeat_them(command, tmp_path):
    (tmp_path / "sweep.toml").write_text(SWEEP)
    flags = ["--config.data.demo_scenes=64", "--config.epochs=12", "--config.optimizer.name=adam"]
    flags.append("--config.model.attention=none")  # quicker to compile
    arguments = ["launch.sweep", tmp_path / "sweep.toml", f"--workdir={tmp_path}", *flags]
    first = command(*arguments)
    assert first.returncode == 0, first.stderr
    summary = json.loads(first.stdout)["test"]
    own = json.loads((tmp_path / "usual/seed0/results.json").read_text())["test"]["cider"]
    assert summary["usual"]["difference"] == pytest.approx(own - summary["slow"]["cider"], abs=1e-4)
    assert summary["usual"]["over_pictures"][0] > 0
    assert "usual: a " in (tmp_path / "comparison.html").read_text()
    second = command(*arguments)
    assert second.stdout == first.stdout and "Run folder" not in second.stderr
    assert "config.epochs was 12.0 and is now 13.0" in command(*arguments, "--config.epochs=13").stderr
    assert command(*arguments[:3], "--dry_run", *flags, "--config.init_from=other").stdout.count("other") == 2


def test_pairing_finds_a_small_difference_unless_seeds_disagree():
    baseline = np.random.default_rng(0).exponential(size=(1, 500)) + np.array([[-0.02], [0], [0.02]])
    intervals = difference_intervals(baseline + 0.01, baseline)
    assert intervals["over_pictures"] == [0.01, 0.01]
    assert intervals["over_seeds_too"][0] < 0


def test_noise_between_three_seeds_is_rarely_taken_for_a_difference(monkeypatch):
    monkeypatch.setattr("common.runs.uncertainty.RESAMPLES", 1)
    draws = np.random.default_rng(0).normal(size=(400, 2, 3, 1))
    low, high = np.array([difference_intervals(*sides)["over_seeds_too"] for sides in draws]).T
    assert 0.01 < np.mean((low > 0) | (high < 0)) < 0.07
