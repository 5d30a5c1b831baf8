"""Layers that the decoders share."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from common.nn.compute import Compute
from common.nn.products import product


class Linear(nn.Module):
    """A dense layer that multiplies in `dtype` and accumulates in float32."""

    features: int
    compute: Compute
    use_bias: bool = True

    @nn.compact
    def __call__(self, inputs: Float[Array, "*batch width"]) -> Float[Array, "*batch features"]:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (inputs.shape[-1], self.features))
        outputs = product(inputs, kernel, self.compute)
        return (
            outputs + self.param("bias", nn.initializers.zeros, self.features) if self.use_bias else outputs
        )


class PromptBatchNorm(nn.Module):
    """Batch norm whose running statistics are a plain mean at first, so that they never lag a short run."""

    @nn.compact
    def __call__(self, inputs: Float[Array, "*batch width"], update: bool) -> Float[Array, "*batch width"]:
        count = self.variable("batch_stats", "count", jnp.zeros, ())
        momentum: Any = jnp.minimum(count.value / (count.value + 1), 0.95)
        if update and not self.is_initializing():
            count.value += 1
        return nn.BatchNorm(use_running_average=not update, momentum=momentum)(inputs)
