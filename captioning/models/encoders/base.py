"""What every encoder has in common."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8
from PIL.Image import Resampling

from captioning.models.encoders.checkpoint import Checkpoint, Params
from common.nn.compute import PLAIN, Compute

Images = UInt8[Array, "batch crop crop 3"]
FeatureMap = Float[Array, "batch _rows _columns _channels"]  # a layer may change those
Colour = tuple[float, float, float]

HALVES = (0.5, 0.5, 0.5)


@dataclass(frozen=True)
class Declaration:
    """What an encoder says of itself. The defaults are those of torchvision's ImageNet models.

    Pictures are squashed to `resize` pixels square with the filter `resample`, then cropped to `crop`.
    The module itself scales pixels to [0, 1] and standardises them by `mean` and `std`.
    """

    resize: int = 256
    crop: int = 224
    mean: Colour = (0.485, 0.456, 0.406)
    std: Colour = (0.229, 0.224, 0.225)
    resample: Resampling = Resampling.BILINEAR
    weights: str = ""  # a hub name; empty for an encoder that starts at random
    licence: str = ""  # of those weights
    options: Mapping[str, Any] = field(default_factory=dict)  # the module's arguments, for those weights
    model_types: tuple[str, ...] = ()  # in a config.json that gives the arguments and the preprocessing


class Features(NamedTuple):
    """An encoder's view of whole pictures and of their regions, in float32."""

    pooled: Float[Array, "batch width"]
    grid: FeatureMap


class Encoder(nn.Module, kw_only=True):
    """Maps raw pixels to `Features`. Its parameters stay in float32."""

    declaration: ClassVar[Declaration] = Declaration()

    mean: Colour
    std: Colour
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
