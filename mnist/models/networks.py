"""The report's MLP, and a small CNN."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from common.nn.compute import PLAIN, Compute
from common.nn.layers import BatchNorm, Conv

Pictures = Float[Array, "batch height width"]
Logits = Float[Array, "batch classes"]


class Mlp(nn.Module):
    classes: int
    hidden: tuple[int, ...]
    compute: Compute = PLAIN

    @nn.compact
    def __call__(self, pictures: Pictures, training: bool = False) -> Logits:
        x = pictures.reshape(pictures.shape[0], -1)
        for width in self.hidden:
            x = nn.relu(nn.Dense(width, dtype=self.compute.dtype)(x))
        return nn.Dense(self.classes, dtype=self.compute.dtype)(x).astype(jnp.float32)


class Cnn(nn.Module):
    """Each stage halves the picture with its first convolution, so none runs at full resolution."""

    classes: int
    stages: tuple[tuple[int, ...], ...]  # the channels of each convolution
    compute: Compute = PLAIN

    @nn.compact
    def __call__(self, pictures: Pictures, training: bool = False) -> Logits:
        x = pictures[..., None]
        for stage in self.stages:
            for position, channels in enumerate(stage):
                kernel, stride = 5 if x.shape[-1] == 1 else 3, 1 if position else 2
                x = Conv(channels, kernel, stride, use_bias=False, compute=self.compute)(x)
                x = nn.relu(
                    BatchNorm(use_running_average=not training, momentum=0.9, dtype=self.compute.dtype)(x)
                )
        head = nn.Dense(self.classes, kernel_init=nn.initializers.zeros, dtype=self.compute.dtype)
        return head(x.reshape(x.shape[0], -1)).astype(jnp.float32)
