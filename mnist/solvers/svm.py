"""The one-against-rest SVM with the squared hinge, solved exactly by Newton's method.

Each class minimises `|w|^2 / 2 + C sum(max(0, 1 - y w.x)^2)` with the bias inside w, as `LinearSVC` does.
While the set of margin violators stays the same this is ridge regression on those rows, so a Newton step
is one closed-form solve, and the method ends after finitely many (Keerthi and DeCoste, 2005).
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from mnist.solvers.linear import Linear, as_float, check_shapes, lower_bands, matmul, stack_bands, zero_bands

CHUNK_ROWS = 512
BANDS = 2
LINE_SEARCH_STEPS = 6
# A large problem starts from the solution on every eighth row, near which few rows violate the margin.
SUBSAMPLE_STRIDE = 8
SUBSAMPLE_TOLERANCE = 1e-2


class Solution(NamedTuple):
    model: Linear
    objective: Float[Array, "*path classes"]
    steps: Int[Array, "*path classes"]
    converged: Bool[Array, "*path classes"]


class _Iterate(NamedTuple):
    """One class's weights, and the Gram matrix of the rows that last violated its margin."""

    weights: Float[Array, " width"]
    violators: Bool[Array, " rows"]
    gram: list[Array]
    damping: Float[Array, ""]  # the share by which the Hessian's diagonal is raised, against rounding


_Carry = tuple[_Iterate, Float[Array, " rows"], Int[Array, ""], Bool[Array, ""]]


@partial(jax.jit, static_argnames="max_steps")
def fit(
    features: Float[Array, "rows width"],
    targets: Float[Array, "rows classes"],
    cost: Float[ArrayLike, "*path"],
    *,
    start: Linear | None = None,
    tolerance: float = 1e-7,
    max_steps: int = 100,
) -> Solution:
    """The solution for one C, or for a vector of them, each starting from the one before.

    A positive target means yes, and any other no. A class has converged when a Newton step promises to
    lower its objective by less than the share `tolerance`.
    """
    check_shapes(features, targets)
    rows = jnp.pad(as_float(features), ((0, 0), (0, 1)), constant_values=1)
    signs = jnp.where(targets.T > 0, 1, -1).astype(rows.dtype)
    costs = jnp.atleast_1d(jnp.asarray(cost, rows.dtype))
    if start is not None:
        weights = jnp.column_stack([start.weights.T, start.bias])
    else:
        weights = jnp.zeros((len(signs), rows.shape[1]), rows.dtype)
        if len(rows) >= 2 * SUBSAMPLE_STRIDE * rows.shape[1]:
            few = slice(None, None, SUBSAMPLE_STRIDE)
            rough = _path(rows[few], signs[:, few], costs[:1], weights, SUBSAMPLE_TOLERANCE, max_steps)
            weights = rough[0][0]
    weights, *outcome = _path(rows, signs, costs, weights, tolerance, max_steps)
    solution = Solution(Linear(weights[..., :-1].mT, weights[..., -1]), *outcome)
    return solution if jnp.ndim(cost) else jax.tree.map(lambda path: path[0], solution)


def _path(
    rows: Float[Array, "rows width"],
    signs: Float[Array, "classes rows"],
    costs: Float[Array, " path"],
    weights: Float[Array, "classes width"],
    tolerance: float,
    max_steps: int,
) -> tuple[Array, Array, Array, Array]:
    """Weights, objective, steps and convergence, for each C and class."""
    damping = jnp.asarray(4 * jnp.finfo(rows.dtype).eps)

    def one_class(signs: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
        first = _Iterate(weights, jnp.zeros(len(rows), bool), zero_bands(rows, BANDS), damping)
        return jax.lax.scan(partial(_newton, rows, signs, tolerance, max_steps), first, costs)[1]

    return jax.vmap(one_class, out_axes=1)(signs, weights)


def _newton(
    rows: Float[Array, "rows width"],
    signs: Float[Array, " rows"],
    tolerance: float,
    max_steps: int,
    first: _Iterate,
    cost: Float[Array, ""],
) -> tuple[_Iterate, tuple[Array, Array, Array, Array]]:
    def objective(weights: Array, slack: Array) -> Array:
        return jnp.sum(weights**2) / 2 + cost * jnp.sum(jax.nn.relu(slack) ** 2)

    def step(carry: _Carry) -> _Carry:
        (weights, violators, gram, damping), slack, steps, _ = carry
        gradient = weights - 2 * cost * matmul(signs * jax.nn.relu(slack), rows)
        # When most rows have left, starting afresh is less work, and sheds their rounding errors.
        afresh = ~violators.any() | (jnp.sum(slack > 0) < jnp.sum((slack > 0) != violators))
        gram = jax.tree.map(lambda band: jnp.where(afresh, 0, band), gram)
        gram = _update_gram(gram, rows, (slack > 0).astype(rows.dtype) - (violators & ~afresh))
        hessian = 2 * cost * stack_bands(gram)
        hessian += jnp.diag(1 + damping * jnp.diag(hessian))  # the gradient is exact, so the solution stays
        factor = jax.lax.linalg.cholesky(hessian, symmetrize_input=False)
        direction = -jax.scipy.linalg.cho_solve((factor, True), gradient)
        converged = -matmul(gradient, direction) / 2 <= tolerance * objective(weights, slack)
        # If rounding made the Hessian indefinite, stay put, and try again afresh with more damping.
        solved = jnp.isfinite(direction).all()
        direction, damping = jnp.where(solved, direction, 0), jnp.where(solved, damping, 4 * damping)
        gain = signs * matmul(rows, direction)
        length = _line_search(weights, direction, slack, gain, cost)
        iterate = _Iterate(weights + length * direction, (slack > 0) & solved, gram, damping)
        return iterate, slack - length * gain, steps + 1, converged & solved

    def unfinished(carry: _Carry) -> Array:
        _, slack, steps, converged = carry
        return ~converged & (steps < max_steps) & jnp.isfinite(slack).all()

    slack = 1 - signs * matmul(rows, first.weights)
    last, slack, steps, converged = jax.lax.while_loop(
        unfinished, step, (first, slack, jnp.array(0), jnp.array(False))
    )
    return last, (last.weights, objective(last.weights, slack), steps, converged)


# Classes take turns here: in lockstep, each would process as many chunks as the one that changed most.
@jax.custom_batching.sequential_vmap
def _update_gram(
    gram: list[Array], rows: Float[Array, "rows width"], change: Float[Array, " rows"]
) -> list[Array]:
    """Adds the rows whose `change` is +1 and removes those whose `change` is -1, a chunk at a time."""
    size = min(len(rows), CHUNK_ROWS)
    (changed,) = jnp.nonzero(change, size=len(rows) + size, fill_value=len(rows))

    def add_chunk(index: int, gram: list[Array]) -> list[Array]:
        picked = jax.lax.dynamic_slice_in_dim(changed, index * size, size)
        chunk = rows.at[picked].get(mode="clip")
        signed = chunk * change.at[picked].get(mode="fill", fill_value=0)[:, None]
        return jax.tree.map(jnp.add, gram, lower_bands(signed, chunk, BANDS))

    return jax.lax.fori_loop(0, -(-jnp.count_nonzero(change) // size), add_chunk, gram)


def _line_search(
    weights: Float[Array, " width"],
    direction: Float[Array, " width"],
    slack: Float[Array, " rows"],
    gain: Float[Array, " rows"],
    cost: Float[Array, ""],
) -> Float[Array, ""]:
    """The step length that minimises the objective: Newton's method on its slope, inside a bracket."""
    along, squared_length = matmul(weights, direction), matmul(direction, direction)

    def refine(_: int, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        low, length, high = carry
        left = slack - length * gain
        slope = along + length * squared_length - 2 * cost * jnp.sum(gain * jax.nn.relu(left))
        curvature = squared_length + 2 * cost * jnp.sum(jnp.where(left > 0, gain**2, 0))
        low, high = jnp.where(slope < 0, length, low), jnp.where(slope < 0, high, length)
        guess = length - slope / curvature
        return low, jnp.where((low <= guess) & (guess <= high), guess, (low + high) / 2), high

    bracket = tuple(jnp.asarray(value, slack.dtype) for value in (0, 1, jnp.inf))
    return jax.lax.fori_loop(0, LINE_SEARCH_STEPS, refine, bracket)[1]
