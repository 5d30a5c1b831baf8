"""The training state and the compiled step that advances it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from common.data.batches import Batch
from common.nn.compute import Variables
from common.system import devices

Scalars = Mapping[str, Float[Array, ""]]


class Aux(NamedTuple):
    metrics: Scalars  # logged as means over steps
    updates: Variables  # changed collections, as Flax's `mutable` returns them


# The loss sees the global batch: a mean in it is a mean over all devices.
Loss = Callable[[Variables, Batch, PRNGKeyArray], tuple[Float[Array, ""], Aux]]


class State(NamedTuple):
    step: Int[Array, ""]
    variables: Variables
    optimizer_state: Any
    average: Variables | None

    @property
    def model(self) -> Variables:
        """The weights that are validated and kept."""
        return self.variables if self.average is None else self.average


def initial_state(
    step: int, variables: Variables, optimizer: optax.GradientTransformation, average_decay: float
) -> State:
    average = jax.tree.map(jnp.copy, variables) if average_decay else None
    return State(jnp.int32(step), variables, optimizer.init(variables["params"]), average)


def compile_step(
    loss: Loss, optimizer: optax.GradientTransformation, seed: int, average_decay: float
) -> Callable[[State, Batch, Variables], tuple[State, Scalars]]:
    def train_step(state: State, batch: Batch, frozen: Variables) -> tuple[State, Scalars]:
        key = jax.random.fold_in(jax.random.split(jax.random.key(seed))[1], state.step)
        params = state.variables["params"]
        (value, aux), gradients = jax.value_and_grad(
            lambda params: loss({**frozen, **state.variables, "params": params}, batch, key), has_aux=True
        )(params)
        changes, optimizer_state = optimizer.update(gradients, state.optimizer_state, params)
        variables = {**state.variables, **aux.updates, "params": optax.apply_updates(params, changes)}
        average = None
        if average_decay:
            # A short memory at first, so that the random start is soon forgotten.
            decay = jnp.minimum(average_decay, state.step / (state.step + 10))
            average = jax.tree.map(lambda old, new: new + decay * (old - new), state.average, variables)
        return State(state.step + 1, variables, optimizer_state, average), {"loss": value, **aux.metrics}

    return jax.jit(train_step, donate_argnums=0, out_shardings=devices.sharding(split=False))
