import jax
import numpy as np
import optax
import pytest

from common import config as configs
from common.training import step
from svhn.config import Settings
from svhn.data import sources
from svhn.data.photos import partition
from svhn.serving.predictor import build_reader
from svhn.training.job import build_job

NARROW = {"model.channels": "8,8,8,8,16", "search.channels": "4,4,8", "batch_size": "8"}


@pytest.mark.parametrize("spec", ["report.py:original", "crop.py:large", "photo.py:large"])
def test_the_variants_can_train_on_a_fold_mixed_with_generated_photos(spec, unoptimised):
    """On one batch the loss must fall, and every weight must have had a gradient."""
    mixed = {"data.synthetic_share": "0.5", "data.synthetic_pool": "8"}
    settings = configs.load(f"svhn_{spec}", NARROW | mixed, Settings).updated({"max_digits": 5})
    job = build_job(settings, build_reader(settings), partition(sources.prepare("demo", True, 8), 2, 1))
    (phase,), optimizer, random = job.phases, optax.adam(0.003), np.random.default_rng(0)
    assert phase.plan.count == 8  # four photos, and as many generated ones

    def draw(path, like):  # in NumPy, since compiling the initialisers takes longer than this training
        if path[0].key == "pixels":
            return np.float32([128, 64])
        is_one = path[-1].key in ("scale", "var")
        return random.normal(is_one, 0.05, like.shape).astype("f4")

    first = jax.tree.map_with_path(draw, jax.eval_shape(job.initialize, jax.random.key(0)))
    state = jax.tree.map(
        lambda like: np.zeros(like.shape, like.dtype),
        jax.eval_shape(lambda: step.initial_state(0, first, optimizer, 0)),
    )._replace(variables=first)
    advance, batch, losses = step.compile_step(phase.loss, optimizer, 0, 0), phase.load(0), []
    for _ in range(12):
        state, scalars = jax.device_get(advance(state, batch, {}))
        losses.append(scalars["loss"])
    assert np.mean(losses[-3:]) < 0.9 * losses[0]
    moved = jax.tree.map(lambda old, new: (old != new).any(), first["params"], state.variables["params"])
    assert all(jax.tree.leaves(moved))
