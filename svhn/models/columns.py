"""A reader that gives a digit or a blank for each column of a crop, to be decoded as CTC.

Every position shares one classifier, so each digit of each photo teaches all positions, and the length
of a number has no limit other than the crop's width.
"""

import functools
from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float

from common.nn.compute import PLAIN, Compute
from common.nn.layers import BatchNorm, Dropout
from svhn.models.blocks import ConvUnit
from svhn.models.decoding import BLANK


def standardize(crops: Float[Array, "batch height width"]) -> Float[Array, "batch height width"]:
    """Removes each crop's own brightness and contrast. The pixels are in 0..255."""
    centred = crops - crops.mean(axis=(1, 2), keepdims=True)
    return centred / (jnp.sqrt(jnp.square(centred).mean(axis=(1, 2), keepdims=True)) + 2)


class ColumnReader(nn.Module):
    channels: Sequence[int]
    depth: int = 1
    dropout: float = 0.1
    compute: Compute = PLAIN

    @nn.compact
    def __call__(
        self, crops: Float[Array, "batch height width"], train: bool = False
    ) -> Float[Array, "batch width//4 11"]:
        unit = functools.partial(ConvUnit, train=train, compute=self.compute)
        drop = functools.partial(Dropout(self.dropout), train=train)
        stem, fine, middle, coarse, width = self.channels

        def mix(x: Array) -> Array:
            x = nn.Dense(width, use_bias=False, dtype=self.compute.dtype)(x)
            return nn.relu(
                BatchNorm(use_running_average=not train, momentum=0.9, dtype=self.compute.dtype)(x)
            )

        x = unit(fine)(unit(stem, 4, 2)(standardize(crops)[..., None]))
        x = unit(middle, stride=2)(x)
        for _ in range(self.depth):
            x += unit(middle)(unit(middle)(x))
        # From here on only the height shrinks: narrow digits need every column.
        x = unit(coarse)(x[:, :-1:2] + x[:, 1::2])
        for _ in range(self.depth):
            x += unit(coarse)(x)
        x = mix(drop(rearrange(x, "batch row column channel -> batch column (row channel)")))
        for reach in (1, 2):
            padded = jnp.pad(x, ((0, 0), (reach, reach), (0, 0)))
            x += mix(jnp.concatenate([padded[:, : -2 * reach], x, padded[:, 2 * reach :]], axis=-1))
        classify = nn.Dense(BLANK + 1, kernel_init=nn.initializers.zeros, dtype=self.compute.dtype)
        return classify(drop(x)).astype(jnp.float32)
