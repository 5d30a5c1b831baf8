"""Ridge regression in closed form: one eigendecomposition serves every lambda, zero included.

Minimises `|X w + b - y|^2 + lambda |w|^2`. The bias is not penalised, as in scikit-learn.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Real

from mnist.solvers.linear import Linear, as_float, check_shapes, lower_bands, matmul, stack_bands, zero_bands

CHUNK_ROWS = 3000
BANDS = 8
# Rounding errors that one entry of the Gram matrix may have gathered; see `factorise`.
RANK_CUTOFF = 32

# The eigenvectors, the rising eigenvalues, and the error that the decomposition may have put into those.
Eigen = tuple[Float[Array, "width width"], Float[Array, " width"], Float[Array, ""]]


class Moments(NamedTuple):
    """All that ridge regression needs to know of a set of rows. The products are of centred columns."""

    rows: Float[Array, ""]
    feature_mean: Float[Array, " width"]
    target_mean: Float[Array, " classes"]
    gram: Float[Array, "width width"]  # the lower triangle
    cross: Float[Array, "width classes"]


class Factors(NamedTuple):
    eigenvalues: Float[Array, " width"]  # infinite in the null space, which then gets no weight
    eigenvectors: Float[Array, "width width"]
    rotated_cross: Float[Array, "width classes"]
    feature_mean: Float[Array, " width"]
    target_mean: Float[Array, " classes"]


@jax.jit
def fit(
    features: Real[Array, "rows width"],
    targets: Float[Array, "rows classes"],
    penalty: Float[ArrayLike, "*path"],
) -> Linear:
    """The solution for one lambda or a vector of them. Zero gives least squares with the least norm."""
    return solve(factorise(moments(features, targets)), penalty)


def moments(features: Real[Array, "rows width"], targets: Float[Array, "rows classes"]) -> Moments:
    """Centres a chunk at a time, so that no second copy of the features is made."""
    check_shapes(features, targets)
    features, targets, rows = as_float(features), as_float(targets), len(features)
    size = min(rows, CHUNK_ROWS)
    # A rough centre prevents cancellation; what is left of the mean is taken out at the end.
    centre, target_mean = features[:: -(-rows // size)].mean(0), targets.mean(0)
    # The column of ones sums the features in the same product.
    right = jnp.column_stack([targets - target_mean, jnp.ones(rows, targets.dtype)])

    def add_chunk(index: int, sums: tuple[list[Array], Array]) -> tuple[list[Array], Array]:
        start = jnp.minimum(index * size, rows - size)  # the last chunk overlaps the one before
        is_new = (start + jnp.arange(size) >= index * size)[:, None]
        chunk = jnp.where(is_new, jax.lax.dynamic_slice_in_dim(features, start, size) - centre[None], 0)
        cross = matmul(jax.lax.dynamic_slice_in_dim(right, start, size).T, chunk)
        return jax.tree.map(jnp.add, sums, (lower_bands(chunk, chunk, BANDS), cross))

    zeros = zero_bands(features, BANDS), jnp.zeros((right.shape[1], len(centre)), features.dtype)
    bands, cross = jax.lax.fori_loop(0, -(-rows // size), add_chunk, zeros)
    offset = cross[-1] / rows
    gram = stack_bands(bands) - rows * jnp.outer(offset, offset)
    return Moments(jnp.asarray(rows, features.dtype), centre + offset, target_mean, gram, cross[:-1].T)


def merge(first: Moments, second: Moments) -> Moments:
    """The moments of two sets together, so that refitting with the held-out rows reads no row twice."""
    rows = first.rows + second.rows
    share = second.rows / rows
    feature_gap = second.feature_mean - first.feature_mean
    target_gap = second.target_mean - first.target_mean
    return Moments(
        rows,
        first.feature_mean + share * feature_gap,
        first.target_mean + share * target_gap,
        first.gram + second.gram + first.rows * share * jnp.outer(feature_gap, feature_gap),
        first.cross + second.cross + first.rows * share * jnp.outer(feature_gap, target_gap),
    )


def factorise(sums: Moments) -> Factors:
    """Diagonalises the Gram matrix G and marks its null space.

    Each entry of G is exact to within rounding of its own size, so a direction v counts as null when its
    eigenvalue is below `RANK_CUTOFF * eps * sum(v_i^2 G_ii)`. The usual cutoff, a share of the
    largest eigenvalue, would in float32 also discard the pixels that few pictures touch. It applies here
    only for the rounding of the decomposition itself.
    """
    vectors, values, rounding = jax.lax.platform_dependent(
        sums.gram, cpu=_diagonalise_in_float64, default=_diagonalise_twice
    )
    entry_rounding = RANK_CUTOFF * jnp.finfo(values.dtype).eps * jnp.abs(jnp.diag(sums.gram))
    values = jnp.where(values <= matmul(entry_rounding, vectors**2) + rounding, jnp.inf, values)
    return Factors(values, vectors, matmul(vectors.T, sums.cross), sums.feature_mean, sums.target_mean)


def _diagonalise_in_float64(gram: Float[Array, "width width"]) -> Eigen:
    with jax.enable_x64(True):
        vectors, values = jax.lax.linalg.eigh(gram.astype(jnp.float64), symmetrize_input=False)
        vectors, values = vectors.astype(gram.dtype), values.astype(gram.dtype)
    return vectors, values, len(values) * float(jnp.finfo(jnp.float64).eps) * values[-1]


def _diagonalise_twice(gram: Float[Array, "width width"]) -> Eigen:
    """Accelerators may lack float64, so the small eigenvalues are found again, without the large ones."""
    gram, eps = jnp.tril(gram) + jnp.tril(gram, -1).T, jnp.finfo(gram.dtype).eps
    vectors, values = jax.lax.linalg.eigh(gram)
    limit = eps**0.5 * values[-1]
    large = values > limit
    rotated = matmul(vectors.T, matmul(gram, vectors))
    # What stands in for the large ones still sorts last, and so keeps their places.
    small = jnp.where(large[:, None] | large[None], jnp.diag(2 * limit * large), rotated)
    turn, finer = jax.lax.linalg.eigh(small)
    vectors = jnp.where(large[None], vectors, matmul(vectors, turn))
    return vectors, jnp.where(large, values, finer), RANK_CUTOFF * eps * limit


def solve(factors: Factors, penalty: Float[ArrayLike, "*path"]) -> Linear:
    if jnp.ndim(penalty):
        return jax.vmap(solve, (None, 0))(factors, jnp.asarray(penalty))
    shrunk = factors.rotated_cross / (factors.eigenvalues + penalty)[:, None]
    weights = matmul(factors.eigenvectors, shrunk)
    return Linear(weights, factors.target_mean - matmul(factors.feature_mean, weights))
