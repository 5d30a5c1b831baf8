"""A small convolutional detector for numbers of about one size; an image pyramid covers the others."""

import functools
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from einops import reduce
from jaxtyping import Array, Float

from common.nn.compute import PLAIN, Compute
from common.nn.layers import Conv
from svhn.models.blocks import ConvUnit

STRIDE = 8
SIZES = (11.5, 28.0)  # the heights of the numbers that it is meant to find, in pixels
_TYPICAL_SIZE = 18.0
_PRIOR = -5.0  # few cells hold a number


def cell_centres(rows: int, columns: int) -> Float[np.ndarray, "rows columns 2"]:
    """As x and y."""
    return (np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1) + 0.5) * STRIDE


def to_offsets(
    boxes: Float[Array, "*#cells 4"], centres: Float[np.ndarray, "..."]
) -> Float[Array, "*cells 4"]:
    middle, size = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]
    shift, stretch = (middle - centres) / _TYPICAL_SIZE, jnp.log(size / _TYPICAL_SIZE)
    return jnp.concatenate(jnp.broadcast_arrays(shift, stretch), axis=-1)


def to_boxes(offsets: Float[Array, "batch rows columns 4"]) -> Float[Array, "batch rows columns 4"]:
    middle = cell_centres(*offsets.shape[1:3]) + offsets[..., :2] * _TYPICAL_SIZE
    half = jnp.exp(offsets[..., 2:].clip(-2, 2)) * _TYPICAL_SIZE / 2
    return jnp.concatenate([middle - half, middle + half], axis=-1)


def level_contrast(pixels: Float[Array, "batch height width"]) -> Float[Array, "batch height width"]:
    """Removes local brightness and contrast, so that a dim corner of a photo looks like a bright one."""

    def smooth(x: Array) -> Array:
        coarse = reduce(x, "batch (row 8) (column 8) -> batch row column", "mean")
        return jax.image.resize(coarse, x.shape, "linear")

    detail = pixels - smooth(pixels)
    return detail * jax.lax.rsqrt(smooth(jnp.square(detail)) + 36)


class Detector(nn.Module):
    channels: Sequence[int]
    compute: Compute = PLAIN

    @nn.compact
    def __call__(
        self, pixels: Float[Array, "batch height width"], train: bool = False
    ) -> tuple[Float[Array, "batch rows columns"], Float[Array, "batch rows columns 4"]]:
        """For each cell, the log-odds that a number is centred near it, and the offsets of its box."""
        unit = functools.partial(ConvUnit, train=train, compute=self.compute)
        fine, middle, coarse = self.channels
        x = unit(fine, 4, 2)(level_contrast(pixels)[..., None])
        x = unit(middle, stride=2)(x)
        x = unit(coarse, stride=2)(x + unit(middle)(x))
        for _ in range(3):
            x += unit(coarse)(x)
        outputs = Conv(5, 1, kernel_init=nn.initializers.zeros, compute=self.compute)(x).astype(jnp.float32)
        return outputs[..., 0] + _PRIOR, outputs[..., 1:]
