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
    state: CellState, from_input: Float[Array, "batch gates"], from_hidden: Float[Array, "batch gates"]
) -> CellState:
    admit, keep, candidate, emit = jnp.split(from_input + from_hidden, 4, axis=-1)
    memory = sigmoid(keep) * state.memory + sigmoid(admit) * jnp.tanh(candidate)
    return CellState(sigmoid(emit) * jnp.tanh(memory), memory)


def gru(
    state: CellState, from_input: Float[Array, "batch gates"], from_hidden: Float[Array, "batch gates"]
) -> CellState:
    input_reset, input_keep, input_candidate = jnp.split(from_input, 3, axis=-1)
    hidden_reset, hidden_keep, hidden_candidate = jnp.split(from_hidden, 3, axis=-1)
    candidate = jnp.tanh(input_candidate + sigmoid(input_reset + hidden_reset) * hidden_candidate)
    keep = sigmoid(input_keep + hidden_keep)
    return state._replace(hidden=keep * state.hidden + (1 - keep) * candidate)


class Cell(NamedTuple):
    update: Callable[[CellState, Array, Array], CellState]
    gates: int


CELLS = {"lstm": Cell(lstm, 4), "gru": Cell(gru, 3)}
