"""How a network computes. Callers choose, so that tracing never depends on the host."""

from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
from jax.typing import DTypeLike

Variables = dict[str, Any]  # Flax collections: "params", "batch_stats", ...
FROZEN = "frozen"  # the collection of pretrained weights that never learn


class Compute(NamedTuple):
    """The `xla` kernels suit any platform and any batch size. The `cpu` ones are faster on a CPU."""

    dtype: DTypeLike = jnp.float32
    kernels: Literal["xla", "cpu"] = "xla"


PLAIN = Compute()
