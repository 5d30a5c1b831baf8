"""Low-rank adaptation (Hu et al. 2021) of a linear layer whose own weights never learn."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from common.nn.compute import FROZEN, Compute
from common.nn.products import Outputs, Rows, product

FEWEST_ROWS = 4  # XLA's CPU kernel for a single row takes longer than its kernel for several


class Adapted(nn.Module):
    """`x @ (kernel + down @ up)`. It starts as the frozen layer, and stays so if `rank` is 0.

    The frozen `kernel` may be `packed`. A copy named `transposed` doubles the speed of the gradient on a CPU,
    whose quick bfloat16 product takes no transposed side.
    """

    features: int
    rank: int
    compute: Compute

    @nn.compact
    def __call__(self, x: Float[Array, "*batch width"]) -> Float[Array, "*batch features"]:
        width = x.shape[-1]
        kernel = self.variable(FROZEN, "kernel", jnp.zeros, (width, self.features)).value
        rows = x.reshape(-1, width)
        y = _frozen_product(rows, kernel, self.get_variable(FROZEN, "transposed", kernel.T), self.compute)
        if self.rank:
            down = self.param("down", nn.initializers.lecun_uniform(), (width, self.rank))
            up = self.param("up", nn.initializers.zeros, (self.rank, self.features))
            y += product(product(rows, down, self.compute), up, self.compute)
        return y.reshape(*x.shape[:-1], self.features)


def packed(array: np.ndarray) -> np.ndarray:
    """bfloat16 as plain bits. To take a slice of bfloat16, XLA's CPU backend first widens the whole array."""
    return array.view(np.uint16) if array.dtype == jnp.bfloat16 else array


def unpacked(array: Array) -> Array:
    return jax.lax.bitcast_convert_type(array, jnp.bfloat16) if array.dtype == jnp.uint16 else array


@partial(jax.custom_vjp, nondiff_argnums=(3,))
def _frozen_product(rows: Rows, kernel: Array, transposed: Array, compute: Compute) -> Outputs:
    return _multiply(rows, kernel, compute)


def _forward(rows: Rows, kernel: Array, transposed: Array, compute: Compute) -> tuple[Outputs, Array]:
    return _multiply(rows, kernel, compute), transposed


def _backward(compute: Compute, transposed: Array, gradient: Outputs) -> tuple[Rows, None, None]:
    return _multiply(gradient, transposed, compute), None, None


def _multiply(rows: Rows, kernel: Array, compute: Compute) -> Outputs:
    count = len(rows)
    if compute.kernels == "cpu" and count < FEWEST_ROWS:
        rows = jnp.pad(rows, ((0, FEWEST_ROWS - count), (0, 0)))
    factors = rows.astype(compute.dtype), unpacked(kernel).astype(compute.dtype)
    return jnp.matmul(*factors, preferred_element_type=jnp.float32)[:count]


_frozen_product.defvjp(_forward, _backward)
