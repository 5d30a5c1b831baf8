"""Warps of one picture: straightening its slant, and random distortion for training."""

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Float, PRNGKeyArray

Picture = Float[Array, "height width"]

# Standard deviations at strength 1.
ROTATION = 0.12  # radians
STRETCH = 0.07  # of each entry of the matrix
SHIFT = 0.035  # shares of the picture's side, as is the next
ELASTIC = 0.03
ELASTIC_GRID = 5


def deskew(picture: Picture) -> Picture:
    """Shears the ink upright, so that its rows and columns are uncorrelated, and centres it."""
    grid = jnp.indices(picture.shape, picture.dtype)
    share = picture / jnp.maximum(picture.sum(), 1e-6)
    row, column = jnp.sum(grid[0] * share), jnp.sum(grid[1] * share)
    down, across = grid[0] - row, grid[1] - column
    slant = jnp.sum(down * across * share) / jnp.maximum(jnp.sum(down**2 * share), 1e-6)
    down, across = _from_centre(picture)
    return map_coordinates(picture, [row + down, column + across + jnp.clip(slant, -1, 1) * down], order=1)


def distort(picture: Picture, key: PRNGKeyArray, strength: float) -> Picture:
    """A random affine map, plus a smooth random field like the tremor of a hand (Simard et al., 2003)."""
    # One draw compiles faster than four.
    noise = strength * jax.random.normal(key, (7 + 2 * ELASTIC_GRID**2,))
    angle, stretch, shift, field = jnp.split(noise, [1, 5, 7])
    cos, sin = jnp.cos(ROTATION * angle[0]), jnp.sin(ROTATION * angle[0])
    matrix = jnp.array([[cos, -sin], [sin, cos]]) + STRETCH * stretch.reshape(2, 2)
    tremor = jax.image.resize(field.reshape(2, ELASTIC_GRID, ELASTIC_GRID), (2, *picture.shape), "cubic")
    down, across = _from_centre(picture)
    source = [
        matrix[axis, 0] * down
        + matrix[axis, 1] * across
        + (side - 1) / 2
        + side * (SHIFT * shift[axis] + ELASTIC * tremor[axis])
        for axis, side in enumerate(picture.shape)
    ]
    return map_coordinates(picture, source, order=1)


def _from_centre(picture: Picture) -> tuple[Picture, Picture]:
    rows, columns = jnp.indices(picture.shape, picture.dtype)
    return rows - (picture.shape[0] - 1) / 2, columns - (picture.shape[1] - 1) / 2
