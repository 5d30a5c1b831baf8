"""What every encoder has in common."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from captioning.models.encoders.checkpoint import Checkpoint, Params
from common.nn.compute import PLAIN, Compute

Images = UInt8[Array, "batch crop crop 3"]
FeatureMap = Float[Array, "batch rows columns channels"]


class Features(NamedTuple):
    """An encoder's view of whole pictures and of their regions, in float32."""

    pooled: Float[Array, "batch width"]
    grid: FeatureMap


class Encoder(nn.Module, kw_only=True):
    """Maps raw pixels to `Features`. Its parameters stay in float32."""

    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    compute: Compute = PLAIN

    def __call__(self, images: Images) -> Features:
        pixels = (images / 255 - jnp.array([[[self.mean]]])) / jnp.array([[[self.std]]])
        pooled, grid = self.encode(pixels.astype(self.compute.dtype))
        return Features(pooled.astype(jnp.float32), grid.astype(jnp.float32))

    def encode(self, pixels: Float[Array, "batch crop crop 3"]) -> Features:
        raise NotImplementedError

    def convert(self, checkpoint: Checkpoint) -> Params:
        """This module's parameters, taken from a pretrained PyTorch model."""
        raise NotImplementedError
