"""Random warps of a batch of pictures, on the device."""

import jax
import jax.numpy as jnp
import numpy as np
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
    pictures: Real[Array, "batch height width channels"], points: Float[Array, "batch rows columns 2"]
) -> Float[Array, "batch rows columns channels"]:
    """Bilinear values at x and y in pixels, where the first pixel spans 0 to 1. The edges extend outwards."""
    batch, height, width, channels = pictures.shape
    last = np.array([width - 1, height - 1])
    points = (points - 0.5).clip(0, last)
    low = jnp.minimum(points.astype(jnp.int32), last - 1)
    across, down = jnp.split(points - low, 2, axis=-1)
    first = (low[..., 1] * width + low[..., 0]).reshape(batch, -1, 1)

    def corner(offset: int) -> Array:
        values = jnp.take_along_axis(pictures.reshape(batch, -1, channels), first + offset, 1, mode="clip")
        return values.reshape(*points.shape[:3], channels).astype(jnp.float32)

    top, bottom = ((1 - across) * corner(row) + across * corner(row + 1) for row in (0, width))
    return (1 - down) * top + down * bottom
