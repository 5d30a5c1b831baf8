"""A small encoder that is trained from scratch, for simple pictures."""

import flax.linen as nn
from jaxtyping import Array, Float

from captioning.models.encoders.base import HALVES, Declaration, Encoder, Features
from common.nn.layers import Conv


class Tiny(Encoder):
    """`grid` has one cell for each 8x8 pixels. Both it and `pooled` say where things are, as well as what."""

    declaration = Declaration(48, 48, HALVES, HALVES)

    widths: tuple[int, ...] = (16, 32, 64)
    pooled_width: int = 128

    @nn.compact
    def encode(self, pixels: Float[Array, "batch crop crop 3"]) -> Features:
        he_normal = nn.initializers.he_normal()
        x = pixels
        for width in self.widths:
            x = nn.relu(Conv(width, 3, 2, 1, kernel_init=he_normal, compute=self.compute)(x))
        x = nn.LayerNorm()(Conv(x.shape[-1], kernel_init=he_normal, compute=self.compute)(x))
        x += self.param("positions", nn.initializers.normal(0.5), x.shape[1:])[None]
        # Mixing a cell's content with its position before pooling keeps track of which thing is where.
        mixed = nn.relu(nn.Dense(self.pooled_width, kernel_init=he_normal, dtype=self.compute.dtype)(x))
        return Features(nn.LayerNorm()(mixed.max((1, 2))), x)
