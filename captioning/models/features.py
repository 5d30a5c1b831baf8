"""From pixels to the features that the decoder sees."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from captioning.data.views import Encoding
from captioning.models.encoders.spec import BUILT_IN, EncoderSpec
from common.nn.compute import Compute

# "pooled": [batch, width] and, for a decoder that needs regions, "grid": [batch, regions, channels]
Features = dict[str, Any]
LARGE_CROP = 384  # a CPU takes such pictures one at a time, since several would not fit its cache


@dataclass(frozen=True)
class Extractor:
    spec: EncoderSpec
    grid: int  # regions along each side; 0 for none
    compute: Compute

    def __call__(self, params: Any, pixels: UInt8[Array, "batch crop crop 3"]) -> Features:
        pooled, grid = self.spec.module(self.compute).bind({"params": params})(pixels)
        return {"pooled": pooled, "grid": _pool(grid, self.grid)} if self.grid else {"pooled": pooled}

    @partial(jax.jit, static_argnums=0)
    def frozen(self, params: Any, pixels: UInt8[Array, "batch crop crop 3"]) -> Features:
        """Rounded to half precision, as the cache stores them."""
        limit = jnp.finfo(jnp.float16).max
        if self.compute.kernels == "cpu" and self.spec.crop >= LARGE_CROP:
            features = jax.lax.map(lambda one: jax.tree.map(itemgetter(0), self(params, one[None])), pixels)
        else:
            features = self(params, pixels)
        return jax.tree.map(lambda array: array.clip(-limit, limit).astype(jnp.float16), features)

    def blank_pixels(self) -> UInt8[Array, "1 crop crop 3"]:
        return jnp.zeros((1, self.spec.crop, self.spec.crop, 3), jnp.uint8)


@dataclass(frozen=True)
class FrozenEncoder:
    extractor: Extractor
    params: Any
    fingerprint: str  # of the weights

    @cached_property
    def encoding(self) -> Encoding:
        extractor, spec = self.extractor, self.extractor.spec
        fingerprint = self.fingerprint if spec.architecture in BUILT_IN else self._computation()
        key = fingerprint, spec.identity(), np.dtype(extractor.compute.dtype).name
        name = spec.architecture.rpartition(":")[2]
        return Encoding(name, key, spec, extractor.grid, extractor.frozen, self.params)

    def _computation(self) -> str:
        """People edit their own encoders, and must not then be given the old one's features."""
        program = jax.jit(self.extractor.__call__).lower(self.params, self.extractor.blank_pixels())
        digest = hashlib.sha256(program.as_text().encode())
        for array in jax.tree.leaves(self.params):
            digest.update(np.asarray(array).tobytes())
        return digest.hexdigest()


def _pool(
    grid: Float[Array, "batch side side channels"], side: int
) -> Float[Array, "batch regions channels"]:
    """Averages each of `side` x `side` equal regions, weighing the encoder's cells by their overlap."""
    cells = grid.shape[1]
    weights = np.eye(cells).repeat(side, axis=0).reshape(side, cells, cells).mean(axis=1)
    pooled = jnp.einsum("rh,sw,bhwc->brsc", weights, weights, grid)
    return pooled.reshape(len(grid), side * side, -1)
