"""Nonlinear features on which ridge regression approximates a Gaussian-kernel machine.

A picture is deskewed and described by how much edge of each direction lies near each point of a coarse
grid. Random Fourier features (Rahimi and Recht, 2007) then stand in for the kernel between descriptions.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from mnist.models.networks import Pictures
from mnist.models.warping import deskew
from mnist.solvers.linear import matmul

DIRECTIONS = 8
GRID = 7
CHUNK = 250  # pictures whose edge maps fit in a processor's cache together


class FourierMap(NamedTuple):
    frequencies: Float[Array, "description features"]
    phases: Float[Array, " features"]


@partial(jax.jit, static_argnames=("count", "straighten"))
def draw_map(key: PRNGKeyArray, sample: Pictures, count: int, gamma: float, straighten: bool) -> FourierMap:
    """For the kernel `exp(-gamma |a - b|^2 / v)`, where v is the variance of the sample's descriptions."""
    descriptions = jax.vmap(partial(describe, straighten=straighten))(sample)
    scale = jnp.sqrt(2 * gamma / jnp.maximum(descriptions.var(0).sum(), 1e-6))
    frequency_key, phase_key = jax.random.split(key)
    return FourierMap(
        scale * jax.random.normal(frequency_key, (descriptions.shape[1], count)),
        jax.random.uniform(phase_key, (count,), maxval=2 * jnp.pi),
    )


@partial(jax.jit, static_argnames="straighten")
def features(fourier: FourierMap, pictures: Pictures, straighten: bool) -> Float[Array, "batch features"]:
    """Their inner products approach the kernel."""
    descriptions = jax.lax.map(partial(describe, straighten=straighten), pictures, batch_size=CHUNK)
    angles = matmul(descriptions, fourier.frequencies) + fourier.phases[None]
    return jnp.sqrt(2 / len(fourier.phases)) * jnp.cos(angles)


def describe(picture: Float[Array, "height width"], straighten: bool) -> Float[Array, " description"]:
    padded = jnp.pad(deskew(picture) if straighten else picture, 1)
    down, across = padded[2:] - padded[:-2], padded[:, 2:] - padded[:, :-2]
    down = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]  # Sobel's operator
    across = across[:-2] + 2 * across[1:-1] + across[2:]
    # An edge is shared between the two directions nearest to its own.
    angles = np.arange(DIRECTIONS, dtype=np.float32)[:, None, None] * np.float32(2 * np.pi / DIRECTIONS)
    along = np.sin(angles) * down[None] + np.cos(angles) * across[None]
    edges = jax.nn.relu(along - np.cos(angles[1]).item() * jnp.sqrt(down**2 + across**2)[None])
    rows, columns = (_pooling(side) for side in picture.shape)
    pooled = jnp.einsum("dhw,wx,hy->dyx", edges, columns, rows, precision="highest")
    return jnp.sqrt(pooled).ravel()  # the root evens out the variance of strong and weak edges


def _pooling(side: int) -> Float[np.ndarray, "side grid"]:
    """Gaussian weights of each pixel for each grid point."""
    distances = (np.arange(side)[:, None] + 0.5) * GRID / side - (np.arange(GRID) + 0.5)
    return np.exp(-2 * distances**2).astype(np.float32)
