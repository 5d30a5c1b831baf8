"""The gradients of full-size networks on their first real batch. As a command, saves them in a folder."""

import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import optax
from flax import traverse_util

from common.system import devices
from common.training import loop, step
from launch.commands import find_task

REPORTS_DECODER = {"cell": "lstm", "embedding": 256, "hidden": 512, "dropout": 0.3}
FULL_SIZE = {
    "captioning": ("demo.py", {"model": REPORTS_DECODER, "batch_size": 64, "data.demo_scenes": 512}),
    "svhn": ("svhn_crop.py", {"data.demo_size": 512, "data.synthetic_pool": 20}),
    "mnist": ("mnist_cnn.py", {}),
}


class Measured(Exception):
    pass


def measure(job, _):
    """Noise on the first weights, since a layer that starts at zero hides the gradients before it."""
    random, phase, keep_gradient = np.random.default_rng(0), job.phases[0], optax.trace(0.0)
    variables = jax.device_get(dict(jax.jit(job.initialize)(jax.random.key(0))))
    variables["params"] = jax.tree.map(
        lambda array: array + random.normal(0, 0.02, array.shape).astype(array.dtype), variables["params"]
    )
    state = step.State(
        np.int32(0), variables, optax.TraceState(jax.tree.map(np.zeros_like, variables["params"])), None
    )
    state = jax.device_put(state, devices.sharding(split=False))
    batch = devices.to_global_batch(phase.load(0))
    state, _ = step.compile_step(phase.loss, keep_gradient, 0, 0)(state, batch, {})
    raise Measured(traverse_util.flatten_dict(jax.device_get(state.optimizer_state.trace), sep="/"))


def of(task, workdir):
    file, changes = FULL_SIZE[task]
    with mock.patch.object(loop, "fit", measure):
        try:
            find_task(task).fit(file, workdir, **changes, data__source="demo")
        except Measured as measured:
            return measured.args[0]


if __name__ == "__main__":
    assert jax.device_count() > 1
    for task in FULL_SIZE:
        np.savez(Path(sys.argv[1], task), **of(task, Path(sys.argv[1], task)))
