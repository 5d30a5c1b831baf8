"""What decoding, the losses and heat maps know of a decoder."""

from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from captioning.models.features import Features
from common.nn.compute import PLAIN, Compute

Cache = Any  # a pytree of arrays, each with a row for each caption; decoding repeats and drops rows


class Prediction(NamedTuple):
    logits: Float[Array, "batch vocabulary"]
    attention: Float[Array, "batch regions"] | None = None


class Decoder(nn.Module, kw_only=True):
    """Predicts the token that follows each one it reads. A caption's first token follows the start token.

    A parameter named `word_bias` starts at the tokens' log frequencies in the training captions.
    """

    decoding_batch_size: ClassVar[int] = 250  # for each device, in evaluation

    vocabulary_size: int
    compute: Compute = PLAIN
    freeze_statistics: bool = False  # for fine-tuning, where a few similar pictures would skew batch norm

    @property
    def needs_regions(self) -> bool:
        """Whether the features must have "grid" as well as "pooled"."""
        return False

    @property
    def has_heat_maps(self) -> bool:
        """Whether `extend` gives its attention over the regions."""
        return False

    def __call__(
        self, features: Features, tokens: Int[Array, "batch captions steps"], train: bool = False
    ) -> Float[Array, "batch captions steps vocabulary"]:
        """Teacher forcing. Padding comes after a caption, so a causal model needs no mask for it."""
        raise NotImplementedError

    def prefill(self, features: Features, steps: int) -> Cache:
        """Reads the pictures, and makes room for `steps` tokens."""
        raise NotImplementedError

    def extend(
        self, cache: Cache, tokens: Int[Array, " batch"], position: Int[Array, ""]
    ) -> tuple[Cache, Prediction]:
        """Reads one more token of each caption. The start token has position 0."""
        raise NotImplementedError


def repeat(tree: Any, times: int) -> Any:
    """Each row `times` over, for several captions of one picture."""
    return jax.tree.map(lambda array: jnp.repeat(array, times, axis=0), tree)
