"""Submits a command to Slurm. A job that is preempted or runs out of time saves, and is queued again.

python -m launch.slurm --nodes=2 --gpus=4 --time=4:00:00 captioning.train --config=configs/attn.py
python -m launch.slurm --gpus=1 launch.sweep launch/sweeps/captioning_report.toml --workdir=DIR
"""

import argparse
import shlex
import shutil
import signal
import subprocess
from collections.abc import Sequence

from common.errors import UserError
from common.system.commands import Parser, entry_point, print_json
from common.system.progress import log

from . import commands, sweep

WARNING_SECONDS = 90  # before the time limit; Slurm may send the signal up to a minute earlier still
MOST_RESTARTS = 100

# Slurm signals only the job's step before a preemption or the time limit. `scancel` ends this shell too,
# so a cancelled job never reaches the requeue.
RUN_AND_REQUEUE = f"""\
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" "${{command[@]}}"
status=$?
if [ $status = {128 + signal.SIGTERM} ] && [ "${{SLURM_RESTART_COUNT:-0}}" -lt {MOST_RESTARTS} ]; then
  scontrol requeue "${{SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}}${{SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}}"
fi
exit $status
"""


def script(options: Sequence[str], jobs: Sequence[Sequence[str]], quiet: bool = False) -> str:
    """Several jobs make an array. `quiet` drops their results, which have test scores, and keeps the log."""
    array = [f"--array=0-{len(jobs) - 1}"] if len(jobs) > 1 else []
    # sbatch reads no option that comes after a command.
    lines = ["#!/bin/bash", *(f"#SBATCH {option}" for option in [*options, *array])]
    lines += ["exec >/dev/null"] if quiet else []
    if len(jobs) == 1:
        lines.append(f"command=({shlex.join(jobs[0])})")
    else:
        lines.append('case "$SLURM_ARRAY_TASK_ID" in')
        lines += [*(f"  {n}) command=({shlex.join(words)}) ;;" for n, words in enumerate(jobs)), "esac"]
    return "\n".join([*lines, RUN_AND_REQUEUE])


def options(arguments: argparse.Namespace, is_comparison: bool = False) -> list[str]:
    """JAX gives each Slurm task one GPU."""
    tasks = arguments.gpus or arguments.processes
    size = [f"--nodes={arguments.nodes}", f"--ntasks-per-node={tasks}"]
    size += [f"--gpus-per-node={tasks}"] if arguments.gpus else []
    return [
        f"--job-name={arguments.command[0]}",
        *(["--ntasks=1", "--kill-on-invalid-dep=yes"] if is_comparison else size),
        f"--cpus-per-task={arguments.cpus}",
        *([f"--time={arguments.time}"] if arguments.time else []),
        *([f"--partition={arguments.partition}"] if arguments.partition else []),
        "--requeue",
        f"--signal=TERM@{WARNING_SECONDS}",
        "--open-mode=append",
        *arguments.sbatch,
    ]


def submit(text: str, dry_run: bool, after: str = "") -> str:
    """Returns the job's id."""
    words = ["sbatch", "--parsable", *([f"--dependency=afterok:{after}"] if after else [])]
    if dry_run:
        print(f"{shlex.join(words)} <<'END'\n{text}END")
        return "JOB_ID"
    if not shutil.which("sbatch"):
        raise UserError("There is no sbatch here. Run this on a Slurm login node, or add --dry_run.")
    done = subprocess.run(words, input=text, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise UserError("sbatch refused the job, as shown above. --dry_run prints what it was given.")
    job = done.stdout.strip().partition(";")[0]  # a cluster's name may follow
    print_json({"job": job})
    return job


@entry_point
def main() -> None:
    parser = Parser(__doc__, prog=f"python -m {__package__}.slurm")
    parser.add_argument("--nodes", type=commands.positive, default=1)
    tasks = parser.add_mutually_exclusive_group()
    tasks.add_argument("--gpus", type=commands.positive, help="on each node, with a process for each")
    tasks.add_argument("--processes", type=commands.positive, default=1, help="on each node, without GPUs")
    parser.add_argument("--cpus", type=commands.positive, default=4, help="for each process")
    parser.add_argument("--time", help="of each stint, as sbatch takes it; leave room for preparing the data")
    parser.add_argument("--partition")
    parser.add_argument(
        "--sbatch", action="append", default=[], metavar="OPTION", help="such as --sbatch=--account=NAME"
    )
    arguments = commands.parse(parser, [sweep.__name__])
    command, platform = commands.python(arguments.command), ["--platform=gpu"] if arguments.gpus else []
    if arguments.command[0] != sweep.__name__:
        submit(script(options(arguments), [command + platform]), arguments.dry_run)
        return
    jobs = [trial.command + platform for trial in sweep.plan(arguments.command[1:]).due]
    log.info("Runs to train: %d. A last job compares them.", len(jobs))
    array = submit(script(options(arguments), jobs, quiet=True), arguments.dry_run) if jobs else ""
    submit(script(options(arguments, is_comparison=True), [command]), arguments.dry_run, after=array)


if __name__ == "__main__":
    main()
