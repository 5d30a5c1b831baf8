"""Layers that give Flax's results and train faster on a CPU."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from einops import rearrange
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from common.nn.compute import PLAIN, Compute
from common.nn.convolution import Maps, convolve


class Conv(nn.Module):
    """A square convolution with `nn.Conv`'s parameters. `padding` is "SAME", "VALID" or pixels a side."""

    features: int
    kernel: int = 3
    stride: int = 1
    padding: str | int = "SAME"
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer = nn.linear.default_kernel_init
    compute: Compute = PLAIN

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        window = (self.kernel, self.kernel)
        kernel = self.weight("kernel", self.kernel_init, (*window, x.shape[-1], self.features))
        if isinstance(self.padding, str):
            padding = jax.lax.padtype_to_pads(x.shape[1:3], window, (self.stride, self.stride), self.padding)
        else:
            padding = [(self.padding, self.padding)] * 2
        y = convolve(x.astype(self.compute.dtype), kernel, self.stride, tuple(padding), self.compute.kernels)
        if self.use_bias:
            y += self.weight("bias", nn.initializers.zeros, (self.features,))[None, None, None]
        return y

    @nn.nowrap
    def weight(self, name: str, initializer: nn.initializers.Initializer, shape: tuple[int, ...]) -> Array:
        """`param` traces the initialiser at every call, which doubles the time to trace a ResNet."""
        stored: Array | None = self.get_variable("params", name)
        if stored is None or stored.shape != shape:
            stored = self.param(name, initializer, shape)
        return jnp.asarray(stored, self.compute.dtype)


class BatchNorm(nn.Module):
    """`nn.BatchNorm` as one multiply-add, whose gradient needs fewer passes over memory."""

    use_running_average: bool
    momentum: float = 0.99
    epsilon: float = 1e-5
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "*batch channels"]) -> Float[Array, "*batch channels"]:
        channels, others = x.shape[-1:], tuple(range(x.ndim - 1))
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, channels)
        running_variance = self.variable("batch_stats", "var", jnp.ones, channels)
        x = x.astype(jnp.float32)
        if self.use_running_average:
            mean, variance = running_mean.value, running_variance.value
        else:
            mean = x.mean(others)
            variance = jnp.maximum((x * x).mean(others) - mean * mean, 0)
            if not self.is_initializing():
                for running, value in ((running_mean, mean), (running_variance, variance)):
                    running.value = self.momentum * running.value + (1 - self.momentum) * value
        scale = self.param("scale", nn.initializers.ones, channels) * jax.lax.rsqrt(variance + self.epsilon)
        shift = self.param("bias", nn.initializers.zeros, channels) - mean * scale
        return (x * jnp.expand_dims(scale, others) + jnp.expand_dims(shift, others)).astype(self.dtype)


class Dropout(nn.Module):
    """Like Flax's, but the mask is a hash of each element's position and one random seed.

    On a CPU, a Threefry draw for every element takes longer than the convolution before it.
    """

    rate: float

    def __call__(self, x: Float[Array, "*shape"], train: bool) -> Float[Array, "*shape"]:
        if not (train and self.rate):
            return x
        seed = jax.random.key_data(self.make_rng("dropout"))
        bits = jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape) + seed[0]
        for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):  # MurmurHash3's finaliser
            bits = (bits ^ (bits >> shift) ^ seed[1]) * jnp.uint32(multiplier)
        return jnp.where(bits >= jnp.uint32(int(self.rate * 2**32)), x / (1 - self.rate), 0)


def max_pool(x: Maps) -> Maps:
    """The maximum of each 2x2 block; an odd last row or column is dropped."""
    return _max_pool(x[:, : x.shape[1] // 2 * 2, : x.shape[2] // 2 * 2])


@jax.custom_vjp
def _max_pool(x: Maps) -> Maps:
    return _max_pool_forward(x)[0]


def _max_pool_forward(x: Maps) -> tuple[Maps, Int[Array, "batch rows columns channels"]]:
    a, b, c, d = (x[:, row::2, column::2] for row in (0, 1) for column in (0, 1))
    largest = jnp.maximum(jnp.maximum(a, b), jnp.maximum(c, d))
    return largest, jnp.where(a == largest, 0, jnp.where(b == largest, 1, jnp.where(c == largest, 2, 3)))


def _max_pool_backward(winners: Int[Array, "batch rows columns channels"], gradient: Maps) -> tuple[Maps]:
    corners = jnp.arange(4).reshape(1, 1, 2, 1, 2, 1)
    blocks = jnp.where(winners[:, :, None, :, None] == corners, gradient[:, :, None, :, None], 0)
    return (rearrange(blocks, "batch r i c j channels -> batch (r i) (c j) channels"),)


_max_pool.defvjp(_max_pool_forward, _max_pool_backward)
