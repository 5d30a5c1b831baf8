"""What our sides of the training rows share."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import jax

from benchmarks.command import measure
from benchmarks.worker import Facts
from common.config.shared import LoopSettings
from common.data import batches
from common.system import devices
from common.training import loop, step


def stepper(job: loop.Job, config: LoopSettings, count: int) -> Callable[[], step.State]:
    """Each call takes the job's next `count` steps, with its input pipeline."""
    phase, decay = job.phases[0], config.average_decay
    train_step = step.compile_step(phase.loss, phase.optimizer, config.seed, decay)
    state = jax.jit(
        lambda key: step.initial_state(0, job.initialize(key), phase.optimizer, decay),
        out_shardings=devices.sharding(split=False),
    )(jax.random.key(0))

    def advance() -> step.State:
        nonlocal state
        first = int(state.step)
        with batches.prefetch(phase.load, first, first + count) as loaded:
            for batch in loaded:
                state, _ = train_step(state, batch, job.frozen)
        return jax.block_until_ready(state)

    return advance


def train_command(
    task: str, config: str, source: Path, environment: dict[str, str] | None = None
) -> tuple[Facts, Facts]:
    """The cost of the whole command, from starting Python to the finished report, and its results."""
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--config={config}", f"--config.data.source={source}", f"--workdir={folder}"]
        cost, output = measure(f"{task}.train", *flags, environment=environment)
    return cost, json.loads(output)
