"""LSTM and GRU updates, given the gates' pre-activations.

Flax's cells project their input inside the step. Here the caller does, for all steps in one product.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax.nn import sigmoid
from jaxtyping import Array, Float


class CellState(NamedTuple):
    hidden: Float[Array, "batch hidden"]
    memory: Float[Array, "batch hidden"]  # the LSTM's; the GRU leaves it alone


def lstm(
    state: CellState, drive: Float[Array, "batch gates"], echo: Float[Array, "batch gates"]
) -> CellState:
    """`drive` is the projection of the input, and `echo` that of the hidden state."""
    admit, keep, candidate, emit = jnp.split(drive + echo, 4, axis=-1)
    memory = sigmoid(keep) * state.memory + sigmoid(admit) * jnp.tanh(candidate)
    return CellState(sigmoid(emit) * jnp.tanh(memory), memory)


def gru(state: CellState, drive: Float[Array, "batch gates"], echo: Float[Array, "batch gates"]) -> CellState:
    drive_reset, drive_keep, drive_candidate = jnp.split(drive, 3, axis=-1)
    echo_reset, echo_keep, echo_candidate = jnp.split(echo, 3, axis=-1)
    candidate = jnp.tanh(drive_candidate + sigmoid(drive_reset + echo_reset) * echo_candidate)
    keep = sigmoid(drive_keep + echo_keep)
    return state._replace(hidden=keep * state.hidden + (1 - keep) * candidate)


class Cell(NamedTuple):
    update: Callable[[CellState, Array, Array], CellState]
    gates: int


CELLS = {"lstm": Cell(lstm, 4), "gru": Cell(gru, 3)}
