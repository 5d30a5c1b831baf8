"""Random warps of a batch of pictures, on the device."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Float, PRNGKeyArray, Real


def random_grid(
    key: PRNGKeyArray, batch: int, size: tuple[int, int], *, turn: float, shear: float, elastic: float
) -> Float[Array, "batch rows columns 2"]:
    """Where each output pixel looks, as x and y. Undistorted, a window runs from -1 to 1 in both.

    `turn` (radians), `shear` and `elastic` (a smooth displacement) are standard deviations.
    """
    linear_key, elastic_key = jax.random.split(key)
    y, x = np.meshgrid(*((2 * np.arange(side) + 1) / side - 1 for side in size), indexing="ij")
    angle, slant = jax.random.normal(linear_key, (2, batch, 1, 1))
    cos, sin = jnp.cos(turn * angle), jnp.sin(turn * angle)
    grid = jnp.stack([cos * x + (shear * slant - sin) * y, sin * x + cos * y], axis=-1)
    knots = jax.random.normal(elastic_key, (batch, 4, 4 * size[1] // size[0], 2))
    return grid + elastic * jax.image.resize(knots, grid.shape, "cubic")


def sample(
    pictures: Real[Array, "batch height width"], points: Float[Array, "batch rows columns 2"]
) -> Float[Array, "batch rows columns"]:
    """Bilinear values at x and y in pixels, where the first pixel spans 0 to 1. The edges extend outwards."""
    interpolate = jax.vmap(partial(map_coordinates, order=1, mode="nearest"))
    return interpolate(pictures.astype(jnp.float32), [points[..., 1] - 0.5, points[..., 0] - 0.5])
