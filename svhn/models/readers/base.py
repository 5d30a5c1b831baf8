"""What every reader gives, and what the two readers of columns share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real

from common.data.images import Source
from common.nn.compute import Variables
from common.system.inference import map_batches
from common.system.parallel import chunks


class Reading(NamedTuple):
    number: str  # ends in decoding.TOO_LONG if it is past the limit
    evidence: tuple[float, ...]  # log-odds, from which calibration makes the confidence
    box: tuple[float, ...] | None = None


NOTHING = Reading("", ())  # stands for the best reading of a picture that has none


class Reader(Protocol):
    takes_crops: bool
    batch_size: int
    max_digits: int

    @property
    def network(self) -> nn.Module: ...

    def prepare(self, image: Source) -> Any: ...

    def read(self, variables: Variables, inputs: Sequence[Any]) -> list[list[Reading]]:
        """The numbers in each picture, starting with the one that has most evidence."""


def log_odds(probability: float) -> float:
    probability = min(max(probability, 1e-5), 1 - 1e-5)
    return float(np.log(probability / (1 - probability)))


def in_batches(function: Callable[[Array], Any], rows: Sequence[np.ndarray], size: int) -> Any:
    return map_batches(function, map(np.stack, chunks(rows, size)), size)


def read_views(
    network: nn.Module, variables: Variables, crops: Real[Array, "batch height width"]
) -> Float[Array, "batch views columns 11"]:
    """The columns' probabilities for the crop, and for its negative shifted a little each way."""
    padded = jnp.pad(crops.astype(jnp.float32), ((0, 0), (1, 1), (2, 2)), mode="edge")
    views = jnp.stack([padded[:, 1:-1, 2:-2], 255 - padded[:, 2:, 4:], 255 - padded[:, :-2, 1:-3]], axis=1)
    logits: Any = network.apply(variables, views.reshape(-1, *crops.shape[1:]))
    return nn.softmax(logits).reshape(*views.shape[:2], *logits.shape[1:])
