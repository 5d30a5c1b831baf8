"""A fitted model of any method, as a run folder keeps it."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from ml_collections import ConfigDict
from PIL import Image

from common import devices, inference
from common.run import Run, Variables
from mnist import framing
from mnist.metrics import Scores
from mnist.models import kernel
from mnist.models.networks import Cnn, Mlp
from mnist.solvers.linear import Linear

CARD_FILE = "classifier.json"
BATCH_SIZE = 500  # for scoring

Pictures = UInt8[Array | np.ndarray, "count height width"]
Scorer = Callable[[Variables, Pictures], Float[Array, "count classes"]]


@dataclass(frozen=True)
class Card:
    """What was learned from the data besides the weights."""

    labels: list[int]  # of each column of scores
    shape: list[int]  # of a picture
    framed: bool  # whether the training pictures were framed as MNIST's are
    hidden: list[int]  # the MLP's layers, which a search may have chosen
    temperature: float  # scores divided by this are calibrated logits
    dark: bool = True  # whether the training pictures' background is

    def save(self, run: Run) -> None:
        run.write_json(CARD_FILE, asdict(self))

    @classmethod
    def load(cls, run: Run) -> Self:
        return cls(**run.read_json(CARD_FILE))

    def conform(self, image: Image.Image) -> UInt8[np.ndarray, "height width"] | None:
        """A picture made to look like the training pictures, or None if it is blank."""
        if self.framed:
            return framing.normalise(image)
        height, width = self.shape
        pixels = np.asarray(image.convert("L").resize((width, height), Image.Resampling.HAMMING))
        # A picture of the data set's own size is taken to be one of its kind.
        return pixels if image.size == (width, height) or has_dark_rim(pixels) == self.dark else 255 - pixels


def has_dark_rim(pictures: UInt8[np.ndarray, "*count height width"]) -> bool:
    return bool(np.mean([pictures[..., [0, -1], :].mean(), pictures[..., [0, -1]].mean()]) < 128)


def intensities(pictures: Pictures) -> Float[Array, "count height width"]:
    return jnp.asarray(pictures, jnp.float32) / 255


def network(config: ConfigDict, classes: int, hidden: list[int]) -> nn.Module:
    dtype = devices.compute_dtype(config.precision)
    return (
        Mlp(classes, tuple(hidden), dtype)
        if config.method == "mlp"
        else Cnn(classes, config.cnn.stages, dtype)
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
