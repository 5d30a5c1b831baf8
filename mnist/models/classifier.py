"""A fitted model of any method, as a run folder keeps it."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from ml_collections import ConfigDict

from common.runs.run import Variables
from common.system import devices, inference
from mnist.models import kernel
from mnist.models.networks import Cnn, Mlp
from mnist.scoring.metrics import Scores
from mnist.solvers.linear import Linear

BATCH_SIZE = 500  # for scoring

Pictures = UInt8[Array | np.ndarray, "count height width"]
Scorer = Callable[[Variables, Pictures], Float[Array, "count classes"]]


def intensities(pictures: Pictures) -> Float[Array, "count height width"]:
    return jnp.asarray(pictures, jnp.float32) / 255


def network(config: ConfigDict, classes: int, hidden: list[int]) -> nn.Module:
    compute = devices.compute(config.precision)
    return (
        Mlp(classes, tuple(hidden), compute)
        if config.method == "mlp"
        else Cnn(classes, config.cnn.stages, compute)
    )


def features(config: ConfigDict, variables: Variables, pictures: Pictures) -> Float[Array, "count width"]:
    """What a solved method's linear model sees."""
    if config.method == "kernel":
        fourier = kernel.FourierMap(**variables["fourier"])
        return kernel.features(fourier, intensities(pictures), config.kernel.deskew)
    return intensities(pictures).reshape(len(pictures), -1)


def scorer(config: ConfigDict, classes: int, hidden: list[int]) -> Scorer:
    def score(variables: Variables, pictures: Pictures) -> Array:
        if config.method in ("mlp", "cnn"):
            return jnp.asarray(network(config, classes, hidden).apply(variables, intensities(pictures)))
        return Linear(**variables["params"]).scores(features(config, variables, pictures))

    return jax.jit(score)


def score_all(score: Scorer, variables: Variables, pictures: Pictures) -> Scores:
    return inference.map_examples(partial(score, variables), pictures.__getitem__, len(pictures), BATCH_SIZE)
