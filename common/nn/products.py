"""A matrix product in the compute precision both forwards and backwards, summed in float32."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from common.nn.compute import Compute

Rows = Float[Array, "rows width"]
Kernel = Float[Array, "width features"]
Outputs = Float[Array, "rows features"]

_matmul = partial(jnp.matmul, preferred_element_type=jnp.float32)


def product(
    inputs: Float[Array, "*batch width"], kernel: Kernel, compute: Compute
) -> Float[Array, "*batch features"]:
    rows = inputs.reshape(-1, len(kernel)).astype(jnp.float32)
    return _product(rows, kernel, compute).reshape(*inputs.shape[:-1], -1)


# JAX's own rule would multiply by the float32 gradient, and so run two products in three in float32.
@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _product(rows: Rows, kernel: Kernel, compute: Compute) -> Outputs:
    return _forward(rows, kernel, compute)[0]


def _forward(rows: Rows, kernel: Kernel, compute: Compute) -> tuple[Outputs, tuple[Rows, Kernel]]:
    factors = rows.astype(compute.dtype), kernel.astype(compute.dtype)
    return _matmul(*factors), factors


def _backward(compute: Compute, factors: tuple[Rows, Kernel], gradient: Outputs) -> tuple[Rows, Kernel]:
    rows, kernel = factors
    gradient = gradient.astype(compute.dtype)
    # XLA's quick CPU kernels do not take a transposed left side, so they are given a copy.
    columns = jax.lax.optimization_barrier(rows.T) if compute.kernels == "cpu" else rows.T
    return _matmul(gradient, kernel.T), _matmul(columns, gradient)


_product.defvjp(_forward, _backward)
