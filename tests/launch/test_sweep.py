import csv
import json
import shlex
from pathlib import Path

import numpy as np
import pytest
import scipy.stats

from launch import commands, tables
from launch.comparison import difference_intervals

SWEEP = """
task = "captioning"
config = "configs/demo.py"
seeds = 1
[variants]
slow = { optimizer.learning_rate = 1e-6, encoder.learning_rate = 1e-6 }
usual = {}
"""


def test_a_sweep_compares_its_runs_and_does_not_repeat_them(command, command_here, tmp_path, unoptimised):
    (tmp_path / "sweep.toml").write_text(SWEEP)
    flags = ["--config.data.demo_scenes=64", "--config.epochs=12", "--config.optimizer.name=adam"]
    flags.append("--config.model.attention=none")  # quicker to compile
    arguments = ["launch.sweep", tmp_path / "sweep.toml", f"--workdir={tmp_path}", *flags]
    first = command(*arguments)
    assert first.returncode == 0, first.stderr
    ((split, summary),) = json.loads(first.stdout).items()
    assert split == "validation"
    own = json.loads((tmp_path / "usual/seed0/results.json").read_text())["validation"]["cider"]
    assert summary["usual"]["difference"] == pytest.approx(own - summary["slow"]["cider"], abs=1e-4)
    assert summary["usual"]["over_pictures"][0] > 0
    assert "usual: a " in (tmp_path / "comparison.html").read_text()
    trained_at = (tmp_path / "usual/seed0/results.json").stat().st_mtime_ns
    assert command_here(*arguments).stdout == first.stdout
    assert (tmp_path / "usual/seed0/results.json").stat().st_mtime_ns == trained_at
    assert "config.epochs was 12.0 and is now 13.0" in command(*arguments, "--config.epochs=13").stderr
    assert command(*arguments[:3], "--dry_run", *flags, "--config.init_from=other").stdout.count("other") == 2


GRID = """
task = "mnist"
config = "configs/mnist_ridge.py"
seeds = 2
[variants]
"=1+$x_$ <b>" = { data.source = "demo" }
[grid]
data.train_size = [60, 300]
ridge.lambdas = [[1, 10]]
"""


def test_a_grid_is_compared_on_validation_unless_test_is_asked_for(
    command_here, tmp_path, monkeypatch, unoptimised
):
    monkeypatch.setattr(commands, "run", lambda some, stdout: command_here(*some[0].words[2:]).returncode)
    (tmp_path / "sweep.toml").write_text(GRID)
    for split, flags in {"validation": [], "test": ["--split=test"]}.items():
        done = command_here("launch.sweep", tmp_path / "sweep.toml", f"--workdir={tmp_path}", *flags)
        assert list(json.loads(done.stdout)) == [split], done.stderr
        rows = list(csv.DictReader((tmp_path / "comparison.csv").read_text().splitlines()))
        page, latex = ((tmp_path / f"comparison.{kind}").read_text() for kind in ("html", "tex"))
        for row, size in zip(rows, (60, 300), strict=True):
            assert row["variant"] == f"'=1+$x_$ <b>, data.train_size={size}, ridge.lambdas=[1, 10]"
            files = tmp_path.glob(f"*/data.train_size={size}/*/seed?/results.json")
            first, second = (json.loads(file.read_text())[split] for file in files)
            numbers = [name for name, value in first.items() if isinstance(value, int | float)]
            for name in numbers:
                assert float(row[f"{name}_mean"]) == pytest.approx((first[name] + second[name]) / 2)
                assert float(row[f"{name}_sd"]) == pytest.approx(abs(first[name] - second[name]) / 2**0.5)
            mean, deviation = (f"{float(row[f'accuracy_{part}']):.4f}" for part in ("mean", "sd"))
            assert (
                len(numbers) > 3 and f"{mean} ± {deviation}" in page and rf"{mean} $\pm$ {deviation}" in latex
            )
        assert "<b>" not in page and r"=1+\$x\_\$ \textless{}b\textgreater{}, data.train\_size=60" in latex


def test_no_name_can_be_a_command_in_latex():
    row = {"a_b": 0.5, "deviation": {"a_b": None}, "seeds": 1}
    latex = tables.as_latex({"[1]\\input{x} 5% & ~^#\n\n--": row}, [["a_b"]], "test").decode()
    name = r"{[}1]\textbackslash{}input\{x\} 5\% \& \textasciitilde{}\textasciicircum{}\# -{}-{}"
    assert {r"variant & seeds & a\_b \\", rf"{name} & 1 & 0.5000 \\"} <= set(latex.splitlines())


@pytest.fixture
def dry_run(command_here, tmp_path):
    def run(lines, *flags):
        usual = {
            "task": '"mnist"',
            "config": '"configs/mnist_cnn.py"',
            "seeds": "1",
            "variants": "{ a = {} }",
        }
        text = "".join(f"{key} = {value}\n" for key, value in (usual | lines).items() if value)
        (tmp_path / "sweep.toml").write_text(text)
        return command_here(
            "launch.sweep", tmp_path / "sweep.toml", f"--workdir={tmp_path}", "--dry_run", *flags
        )

    return run


def test_every_point_of_a_grid_has_a_folder_of_its_own_within_the_sweep(dry_run, tmp_path):
    sources = ["../a", "/a", "a/", "a", "é" * 100, "é" * 101]
    grid = f"{{ optimizer.learning_rate = [1e-3, 3e-3], data.source = {json.dumps(sources)} }}"
    lines = dry_run({"variants": "", "grid": grid}).stdout.splitlines()
    runs = [dict(word.split("=", 1) for word in shlex.split(line)[3:]) for line in lines]
    points = {(run["--config.optimizer.learning_rate"], run["--config.data.source"]) for run in runs}
    assert points == {(rate, source) for rate in ("0.001", "0.003") for source in sources}
    folders = {Path(run["--workdir"]).resolve() for run in runs}
    assert len(folders) == 12 and {folder.parents[2] for folder in folders} == {tmp_path.resolve()}


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        *(("seeds", value, "seeds is") for value in ('"2"', "0", "-1", "2.0", "true", "[0, 1]", "")),
        *(("task", value, "task") for value in ("3", '["mnist"]', '""', '"common"', "")),
        *(("config", value, "config") for value in ("3", '["a.py"]', "{ epochs = 1 }", '""', "")),
        *(("variants", value, "variants") for value in ("3", '["a"]', "[{}]", "{}", "{ a = 3 }", "")),
        *(
            ("variants", f'{{ "{name}" = {{}} }}', "name")
            for name in ("", "..", "a/b", r"\u0000", "comparison.csv")
        ),
        *(
            ("variants", f"{{ a = {{ {setting} = {value} }} }}", setting)
            for setting, value in [
                ("config", "3"),
                ("seed", "3"),
                ("epochs", "true"),
                ("epochs", '"many"'),
                ("epochs", "{}"),
                ("epochs", "nan"),
                ("batch_size", "16.5"),
                ("data.source", "5"),
                ("data.source", "2020-01-01"),
                ("optimizer", '"adam"'),
                ("cnn.stages", '["wide"]'),
            ]
        ),
        ("variants", '{ a = { data.source = ["x", "y"] } }', "[grid]"),
        *(
            ("grid", f"{{ epochs = {v} }}", "epochs")
            for v in ("1", "[]", "[1, 1]", '[1, "x"]', "[{}]", "[[1]]")
        ),
        ("grid", "[1, 2]", "grid"),
        ("seed", "1", "seed is none of"),
        ("seeds", "two", "not TOML"),
    ],
)
def test_a_mistake_in_a_sweep_file_gets_one_line(dry_run, key, value, message):
    done = dry_run({key: value})
    assert done.returncode == 1 and not done.stdout
    (line,) = done.stderr.splitlines()
    assert message in line.partition("error:")[2].rpartition("sweep.toml")[2]


def test_a_setting_of_the_grid_is_set_nowhere_else(dry_run):
    grid = {"grid": "{ epochs = [1, 2] }"}
    assert "both the grid and" in dry_run(grid | {"variants": "{ a = { epochs = 3 } }"}).stderr
    assert "The grid sets epochs" in dry_run(grid, "--config.epochs=3").stderr


def test_pairing_finds_a_small_difference_unless_seeds_disagree():
    baseline = np.random.default_rng(0).exponential(size=(1, 500)) + np.array([[-0.02], [0], [0.02]])
    intervals = difference_intervals(baseline + 0.01, baseline)
    assert intervals["over_pictures"] == [0.01, 0.01]
    assert intervals["over_seeds_too"][0] < 0


def test_the_interval_over_seeds_is_welchs():
    scores, baseline = np.array([[0.5], [0.7], [0.65]]), np.array([[0.4], [0.42]])
    expected = scipy.stats.ttest_ind(scores[:, 0], baseline[:, 0], equal_var=False).confidence_interval()
    assert difference_intervals(scores, baseline)["over_seeds_too"] == pytest.approx(expected, abs=1e-4)
    assert difference_intervals(np.ones((2, 1)), np.zeros((2, 1)))["over_seeds_too"] is None


def test_noise_between_three_seeds_is_rarely_taken_for_a_difference(monkeypatch):
    monkeypatch.setattr("common.runs.uncertainty.RESAMPLES", 1)
    draws = np.random.default_rng(0).normal(size=(400, 2, 3, 1))
    low, high = np.array([difference_intervals(*sides)["over_seeds_too"] for sides in draws]).T
    assert 0.01 < np.mean((low > 0) | (high < 0)) < 0.07
