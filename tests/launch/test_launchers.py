"""The scripts are really run, with programs in the cluster's place that record their arguments."""

import json
import os
import shlex
import subprocess
import sys
from itertools import takewhile

import pytest

AWKWARD = "--config.data.source=my photos/it's $HOME; `x`.csv"
RECORDER = """
import json, os, pathlib, sys
name = pathlib.Path(sys.argv[1]).name
with open(os.environ["CALLS"], "a") as file:
    print(json.dumps([name, *sys.argv[2:], *([sys.stdin.read()] if name == "sbatch" else [])]), file=file)
print("42;cluster")
sys.exit(int(os.environ.get("STATUS", 0)) if name == "srun" else 0)
"""


@pytest.fixture
def calls(tmp_path, monkeypatch):
    for name in ("sbatch", "srun", "scontrol", "gcloud", "remote-python"):
        # A `#!` line cannot hold a path with a space.
        (tmp_path / name).write_text(
            f'#!/bin/sh\nexec {shlex.join([sys.executable, "-c", RECORDER])} "$0" "$@"'
        )
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))

    def take():
        lines = (tmp_path / "calls").read_text().splitlines()
        (tmp_path / "calls").unlink()
        return list(map(json.loads, lines))

    return take


def bash(script, **environment):
    return subprocess.run(
        ["bash", "-c", script], env=os.environ | environment, capture_output=True
    ).returncode


@pytest.mark.parametrize(("status", "requeued"), [(0, False), (1, False), (143, True)])
def test_a_slurm_job_is_requeued_only_after_sigterm(command, calls, status, requeued):
    command("launch.slurm", "--nodes=2", "--gpus=4", "--sbatch=--account=lab", "svhn.train", AWKWARD)
    ((*_, script),) = calls()
    options = {"--nodes=2", "--ntasks-per-node=4", "--gpus-per-node=4", "--requeue", "--account=lab"}
    assert {f"#SBATCH {option}" for option in options} <= set(script.splitlines())
    assert bash(script, STATUS=str(status), SLURM_JOB_ID="42", SLURM_CPUS_PER_TASK="4") == status
    srun = ["srun", "--cpus-per-task=4", sys.executable, "-m", "svhn.train", AWKWARD, "--platform=gpu"]
    assert calls() == [srun, *[["scontrol", "requeue", "42"]] * requeued]


def test_a_sweep_becomes_an_array_and_a_comparison_that_waits_for_it(command, calls, tmp_path):
    sweep = ["launch.sweep", "launch/sweeps/captioning_report.toml", f"--workdir={tmp_path}", "--only=gru"]
    assert bash(command("launch.slurm", "--dry_run", *sweep).stdout) == 0
    printed = calls()
    command("launch.slurm", *sweep)
    array, comparison = calls()
    assert [array[-1], comparison[-1]] == [call[-1] for call in printed]
    read_by_sbatch = takewhile(lambda line: line.startswith("#"), array[-1].splitlines())
    assert "#SBATCH --array=0-5" in read_by_sbatch and "--dependency=afterok:42" in comparison
    bash(array[-1], STATUS="143", SLURM_ARRAY_JOB_ID="42", SLURM_ARRAY_TASK_ID="3")
    srun, requeue = calls()
    assert {"--config.model.cell=gru", "--config.seed=1"} <= set(srun) and requeue[-1] == "42_3"


def test_the_tpu_command_reaches_every_worker_intact(command, calls, tmp_path):
    flags = ["--name=pod", "--zone=z", f"--folder={tmp_path}", "--python=remote-python", "--install"]
    printed = command("launch.tpu", *flags, "--dry_run", "mnist.train", AWKWARD).stdout
    command("launch.tpu", *flags, "python", "-m", "mnist.train", AWKWARD)
    _, work = made = calls()
    assert made == list(map(shlex.split, printed.splitlines()))
    assert work[:-1] == ["gcloud", "compute", "tpus", "tpu-vm", "ssh", "pod", "--zone=z", "--worker=all"]
    bash(work[-1].removeprefix("--command="))
    assert calls() == [["remote-python", "-m", "mnist.train", AWKWARD, "--distributed", "--platform=tpu"]]


def test_the_local_launcher_prints_its_processes_and_refuses_other_commands(command):
    *lines, _ = command(
        "launch.local", "--devices=2", "--dry_run", "mnist.train", AWKWARD
    ).stdout.splitlines()
    assert {"JAX_LOCAL_DEVICE_IDS=2,3", AWKWARD, "--process_id=1"} <= set(shlex.split(lines[1]))
    assert "give TASK.train or" in command("launch.local", "mnist.predict").stderr


@pytest.mark.parametrize(
    "words",
    [
        "slurm --dry_run mnist.train --workdir=gs://bucket/run",
        "local --dry_run mnist.train --workdir s3://bucket/run",
        "tpu --dry_run --name=pod --zone=z --folder=gs://bucket mnist.train",
        "tpu --dry_run --name=pod --zone=z --folder=/shared --cache=gs://bucket mnist.train",
    ],
)
def test_an_address_is_refused_before_anything_is_launched(command, words):
    done = command(*f"launch.{words}".split())
    assert (done.returncode, done.stdout) == (1, "") and "Mount the bucket" in done.stderr
