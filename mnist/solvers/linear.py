"""What the ridge and SVM solvers share: the model they return and their matrix products."""

from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

NARROWEST_BAND = 100  # narrower products are slow


class Linear(NamedTuple):
    """One affine score for each class. A path of solutions has a leading axis."""

    weights: Float[Array, "*path width classes"]
    bias: Float[Array, "*path classes"]

    def scores(self, features: Float[Array, "rows width"]) -> Float[Array, "*path rows classes"]:
        products = jnp.einsum("rw,...wc->...rc", features, self.weights, precision="highest")
        return products + self.bias[..., None, :]

    def at(self, index: int | Int[Array, ""]) -> "Linear":
        """One solution of a path."""
        return Linear(self.weights[index], self.bias[index])


def one_against_rest(labels: Int[ArrayLike, " rows"], classes: int) -> Float[Array, "rows classes"]:
    """+1 for a row's own class and -1 for the others."""
    return 2 * jax.nn.one_hot(labels, classes) - 1


def check_shapes(features: Array, targets: Array) -> None:
    if features.ndim != 2 or targets.ndim != 2 or len(features) != len(targets):
        shapes = f"{features.shape} and {targets.shape}"
        raise ValueError(f"Features and targets must be (rows, width) and (rows, classes), not {shapes}.")


def as_float(array: Array) -> Array:
    """Integer pixels would overflow, and half precision is too coarse for a Gram matrix."""
    return jnp.asarray(array, jnp.promote_types(array.dtype, jnp.float32))


def matmul(left: Array, right: Array) -> Array:
    """A product at full precision, which accelerators would otherwise lower."""
    return jnp.matmul(left, right, precision="highest")


def lower_bands(
    left: Float[Array, "rows width"], right: Float[Array, "rows width"], most: int
) -> list[Array]:
    """Bands of rows of a symmetric `left.T @ right`, each stopping just past the diagonal.

    More bands skip more of the work, up to half, but take longer to compile.
    """
    bands = np.clip(left.shape[1] // NARROWEST_BAND, 1, most)
    edges = np.linspace(0, left.shape[1], bands + 1).astype(int)
    return [matmul(left[:, start:stop].T, right[:, :stop]) for start, stop in pairwise(edges)]


def zero_bands(like: Float[Array, "rows width"], most: int) -> list[Array]:
    return jax.tree.map(jnp.zeros_like, jax.eval_shape(lambda: lower_bands(like, like, most)))


def stack_bands(bands: list[Array]) -> Float[Array, "width width"]:
    """A matrix of which only the lower triangle is meaningful: all that `eigh` and `cholesky` read."""
    width = bands[-1].shape[1]
    return jnp.concatenate([jnp.pad(band, ((0, 0), (0, width - band.shape[1]))) for band in bands])
