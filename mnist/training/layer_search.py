"""The report's way to choose the MLP's layers: cross-validation on small subsets.

The folds train side by side, as one model whose weights have a leading axis. Their losses are summed, so
each fold's gradient is its own.
"""

from functools import partial
from itertools import product

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from common.data.batches import Plan
from common.nn.compute import Variables
from common.system import devices
from common.system.progress import bar, log
from common.training import optimizers
from common.training.step import Aux, State, compile_step, initial_state
from mnist.config import MlpSettings
from mnist.data.sources import Digits
from mnist.models import classifier
from mnist.training import job

BATCH_SIZE = 128  # of each fold; subsets are too small for the full run's batches


def search(settings: MlpSettings, train: Digits, classes: int) -> dict:
    """JSON-like: each candidate's mean accuracy at each subset size, and the best over all sizes."""
    options, count = settings.mlp.search, len(train.labels)
    subsets = sorted({min(size, count) for size in options.subsets})
    settings.require(
        "mlp.search.folds", options.folds <= subsets[0], f"at most {subsets[0]}, the least subset"
    )
    settings.require("optimizer.name", settings.optimizer.name != "muon", "an elementwise one in a search")
    settings.require("optimizer.clip_norm", not settings.optimizer.clip_norm, "0 in a search")
    order = np.random.default_rng(settings.seed).permutation(count)
    means = [
        cross_validate(
            settings, classifier.network(settings, classes, hidden), train.take(order[:size])
        ).mean()
        for hidden, size in bar([*product(options.candidates, subsets)], "Cross-validating")
    ]
    accuracies = np.reshape(means, (-1, len(subsets))).astype(float)
    chosen = options.candidates[accuracies.mean(1).argmax()]
    log.info("Cross-validation chose the layers %s", "-".join(map(str, chosen)))
    return {
        "candidates": [list(hidden) for hidden in options.candidates],
        "subsets": subsets,
        "accuracies": accuracies.round(6).tolist(),
        "chosen": list(chosen),
    }


def folds(count: int, number: int) -> tuple[Int[np.ndarray, "folds many"], Int[np.ndarray, "folds few"]]:
    """Each fold's training and held-out rows. Folds are equally large, so a few rows may be left out."""
    held_out = np.arange(count - count % number).reshape(number, -1)
    return np.stack([np.delete(held_out, fold, 0).ravel() for fold in range(number)]), held_out


def cross_validate(settings: MlpSettings, network: nn.Module, digits: Digits) -> Float[np.ndarray, " folds"]:
    options = settings.mlp.search
    fitting, held_out = folds(len(digits.labels), options.folds)
    plan = Plan(fitting.shape[1], BATCH_SIZE, settings.seed)
    steps = plan.steps(options.epochs)
    optimizer = optimizers.build(settings.optimizer, steps)
    fold_loss = partial(job.loss, network, settings.label_smoothing, settings.distortion)

    def loss(variables: Variables, batch: Digits, key: PRNGKeyArray) -> tuple[Array, Aux]:
        losses, _ = jax.vmap(fold_loss, (0, 1, None))(variables, batch, key)
        return losses.sum(), Aux({}, {})

    @partial(jax.jit, out_shardings=devices.sharding(split=False))
    def begin() -> State:
        keys = jax.random.split(jax.random.key(settings.seed), options.folds)
        variables = jax.vmap(partial(job.initialize, network, digits.pictures.shape[1:]))(keys)
        return initial_state(0, variables, optimizer, average_decay=0)

    state, train_step = begin(), compile_step(loss, optimizer, settings.seed, average_decay=0)
    for step in range(steps):
        rows = fitting.T[devices.host_share(plan.rows(step))]  # devices split the first axis: not the folds
        state, _ = train_step(state, devices.to_global_batch(digits.take(rows)), {})
    pictures, labels = digits.take(held_out)
    logits = jax.jit(jax.vmap(network.apply))(jax.device_get(state.model), classifier.intensities(pictures))
    return np.mean(np.argmax(logits, -1) == labels, axis=1)
