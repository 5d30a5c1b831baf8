"""A fitted model of any method, as a run folder keeps it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from PIL import Image

from common.nn.compute import PLAIN, Variables
from common.system import devices, inference
from mnist.config import CnnSettings, KernelSettings, NetworkSettings, PhotoSettings, Settings
from mnist.data import framing
from mnist.models import kernel
from mnist.models.networks import Cnn, Mlp
from mnist.models.photo import PhotoNetwork
from mnist.solvers.linear import Linear

BATCH_SIZE, PHOTO_BATCH_SIZE = 500, 32  # for scoring

Pictures = UInt8[Array | np.ndarray, "count height width"]
Scores = Float[np.ndarray, "count classes"]
Scorer = Callable[[Variables, Pictures], Float[Array, "count classes"]]


def intensities(pictures: UInt8[Array | np.ndarray, "*shape"]) -> Float[Array, "*shape"]:
    return jnp.asarray(pictures, jnp.float32) / 255


def canvases(pictures: UInt8[np.ndarray, "count height width"]) -> UInt8[np.ndarray, "count 192 192"]:
    if pictures.shape[1:] == (framing.CANVAS, framing.CANVAS):
        return pictures
    return np.stack([framing.canvas(Image.fromarray(picture)) for picture in pictures])


def photo_network(settings: Any) -> PhotoNetwork:
    return PhotoNetwork(settings.photo.width, devices.compute(settings.precision))


def network(settings: NetworkSettings, classes: int, hidden: list[int]) -> nn.Module:
    if isinstance(settings, PhotoSettings):
        return photo_network(settings)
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


def scorer(settings: Settings, classes: int, hidden: list[int], plain: bool = False) -> Scorer:
    """`plain` is in float32, with nothing that suits only this host."""

    def score(variables: Variables, pictures: Pictures) -> Array:
        if isinstance(settings, NetworkSettings):
            module = network(settings, classes, hidden)
            module = module.clone(compute=PLAIN) if plain else module
            return jnp.asarray(module.apply(variables, intensities(pictures)))
        return Linear(**variables["params"]).scores(features(settings, variables, pictures))

    return jax.jit(score)


def score_all(
    score: Scorer, variables: Variables, pictures: Pictures, settings: Settings | None = None
) -> Scores:
    """For the photo network, pictures of any size are put on its canvas a batch at a time."""
    load: Callable[[Any], Any] = pictures.__getitem__
    size = BATCH_SIZE
    if isinstance(settings, PhotoSettings):
        load, size = lambda rows: canvases(np.asarray(pictures[rows])), PHOTO_BATCH_SIZE
    return inference.map_examples(partial(score, variables), load, len(pictures), size)
