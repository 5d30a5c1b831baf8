"""A fitted model of any method, as a run folder keeps it."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from common.nn.compute import Variables
from common.system import devices, inference
from mnist.config import CnnSettings, KernelSettings, NetworkSettings, Settings
from mnist.models import kernel
from mnist.models.networks import Cnn, Mlp
from mnist.solvers.linear import Linear

BATCH_SIZE = 500  # for scoring

Pictures = UInt8[Array | np.ndarray, "count height width"]
Scores = Float[np.ndarray, "count classes"]
Scorer = Callable[[Variables, Pictures], Float[Array, "count classes"]]


def intensities(pictures: Pictures) -> Float[Array, "count height width"]:
    return jnp.asarray(pictures, jnp.float32) / 255


def network(settings: NetworkSettings, classes: int, hidden: list[int]) -> nn.Module:
    compute = devices.compute(settings.precision)
    if isinstance(settings, CnnSettings):
        return Cnn(classes, settings.cnn.stages, compute)
    return Mlp(classes, tuple(hidden), compute)


def features(settings: Settings, variables: Variables, pictures: Pictures) -> Float[Array, "count inputs"]:
    """What a solved method's linear model sees."""
    if isinstance(settings, KernelSettings):
        fourier = kernel.FourierMap(**variables["fourier"])
        return kernel.features(fourier, intensities(pictures), settings.kernel.deskew)
    return intensities(pictures).reshape(pictures.shape[0], -1)


def scorer(settings: Settings, classes: int, hidden: list[int]) -> Scorer:
    def score(variables: Variables, pictures: Pictures) -> Array:
        if isinstance(settings, NetworkSettings):
            return jnp.asarray(network(settings, classes, hidden).apply(variables, intensities(pictures)))
        return Linear(**variables["params"]).scores(features(settings, variables, pictures))

    return jax.jit(score)


def score_all(score: Scorer, variables: Variables, pictures: Pictures) -> Scores:
    return inference.map_examples(partial(score, variables), pictures.__getitem__, len(pictures), BATCH_SIZE)
