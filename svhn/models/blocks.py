"""Layers that several of the networks use."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from common.layers import BatchNorm, Conv


class ConvUnit(nn.Module):
    """Convolution, batch norm and ReLU."""

    features: int
    kernel: int = 3
    stride: int = 1
    train: bool = False
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch height width channels"]
    ) -> Float[Array, "batch rows columns features"]:
        x = Conv(self.features, self.kernel, self.stride, use_bias=False, dtype=self.dtype)(x)
        return nn.relu(BatchNorm(use_running_average=not self.train, momentum=0.9, dtype=self.dtype)(x))


class Dropout(nn.Module):
    """Like Flax's, but the mask is a hash of each element's position and one random seed.

    On a CPU, a Threefry draw for every element takes longer than the convolution before it.
    """

    rate: float
    train: bool

    def __call__(self, x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        if not (self.train and self.rate):
            return x
        seed = jax.random.key_data(self.make_rng("dropout"))
        bits = jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape) + seed[0]
        for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):  # MurmurHash3's finaliser
            bits = (bits ^ (bits >> shift) ^ seed[1]) * jnp.uint32(multiplier)
        return jnp.where(bits >= jnp.uint32(int(self.rate * 2**32)), x / (1 - self.rate), 0)
