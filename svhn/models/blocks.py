"""Layers that several of the networks use."""

import flax.linen as nn
from jaxtyping import Array, Float

from common.nn.compute import PLAIN, Compute
from common.nn.layers import BatchNorm, Conv


class ConvUnit(nn.Module):
    """Convolution, batch norm and ReLU."""

    features: int
    kernel: int = 3
    stride: int = 1
    train: bool = False
    compute: Compute = PLAIN

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch height width channels"]
    ) -> Float[Array, "batch rows columns features"]:
        x = Conv(self.features, self.kernel, self.stride, use_bias=False, compute=self.compute)(x)
        return nn.relu(
            BatchNorm(use_running_average=not self.train, momentum=0.9, dtype=self.compute.dtype)(x)
        )
