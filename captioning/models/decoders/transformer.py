"""A Transformer decoder (Vaswani et al. 2017) that attends to the picture's regions.

Teacher forcing and decoding run the same layers. The first reads all tokens at once; the second reads one,
and keeps the keys and values of those before it.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange
from jaxtyping import Array, Bool, Float, Int

from captioning.models.decoders.base import Cache, Decoder, Prediction
from captioning.models.decoders.layers import Linear, PromptBatchNorm
from captioning.models.features import Features
from common.nn.compute import Compute
from common.nn.layers import Dropout
from common.nn.products import product

Tokens = Float[Array, "batch captions steps width"]
Heads = Float[Array, "rows heads length depth"]


class KeysAndValues(NamedTuple):
    keys: Heads
    values: Heads


class Memory(NamedTuple):
    """What is computed once for a picture, however many captions it has."""

    image: Float[Array, "batch width"]
    regions: list[KeysAndValues]  # by layer


class Attention(nn.Module):
    width: int
    heads: int
    compute: Compute

    def setup(self) -> None:
        self.query, self.key, self.value, self.out = (Linear(self.width, self.compute) for _ in range(4))

    def keys_and_values(self, x: Float[Array, "rows length width"]) -> KeysAndValues:
        return KeysAndValues(self._split(self.key(x)), self._split(self.value(x)))

    def __call__(
        self,
        x: Float[Array, "rows queries width"],
        source: KeysAndValues,
        visible: Bool[Array, "1 1 queries length"] | None = None,
    ) -> tuple[Float[Array, "rows queries width"], Float[Array, "rows heads queries length"]]:
        queries = self._split(self.query(x) * (self.width // self.heads) ** -0.5)
        weights = nn.softmax(queries @ source.keys.mT, where=visible)
        return self.out(rearrange(weights @ source.values, "rows heads n d -> rows n (heads d)")), weights

    def _split(self, x: Float[Array, "rows length width"]) -> Heads:
        return rearrange(x, "rows n (heads d) -> rows heads n d", heads=self.heads)


class Layer(nn.Module):
    width: int
    hidden: int
    heads: int
    dropout: float
    compute: Compute

    def setup(self) -> None:
        self.norms = [nn.LayerNorm() for _ in range(3)]
        self.self_attention = Attention(self.width, self.heads, self.compute)
        self.cross_attention = Attention(self.width, self.heads, self.compute)
        self.expand, self.contract = Linear(self.hidden, self.compute), Linear(self.width, self.compute)
        self.drop = Dropout(self.dropout)

    def __call__(
        self,
        x: Tokens,
        positions: Int[Array, " steps"],
        regions: KeysAndValues,
        earlier: KeysAndValues | None,
        train: bool,
    ) -> tuple[Tokens, KeysAndValues, Float[Array, "batch queries regions"]]:
        """Also gives the keys and values of all tokens so far, and the attention over the regions."""
        by_caption = self.norms[0](x).reshape(-1, *x.shape[2:])
        words = self.self_attention.keys_and_values(by_caption)
        if earlier is not None:
            words = jax.tree.map(
                lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, positions[0], 2),
                earlier,
                words,
            )
        visible = jnp.arange(words.keys.shape[2])[None] <= positions[:, None]
        x += self.drop(self.self_attention(by_caption, words, visible[None, None])[0].reshape(x.shape), train)

        seen, weights = self.cross_attention(self.norms[1](x).reshape(x.shape[0], -1, self.width), regions)
        x += self.drop(seen.reshape(x.shape), train)
        x += self.drop(self.contract(nn.relu(self.expand(self.norms[2](x)))), train)
        return x, words, weights.mean(1)


class Transformer(Decoder):
    """The pooled picture is added to every token. A heat map is the mean of all heads' cross-attention."""

    embedding: int = 256  # the width of every layer
    hidden: int = 512  # of the feed-forward blocks
    layers: int = 2
    heads: int = 4
    dropout: float = 0.0
    tie_embeddings: bool = True

    needs_regions = True
    has_heat_maps = True

    def setup(self) -> None:
        self.words = nn.Embed(self.vocabulary_size, self.embedding)
        self.output_words = nn.Embed(self.vocabulary_size, self.embedding)
        self.word_bias = self.param("word_bias", nn.initializers.zeros, self.vocabulary_size)
        self.stack = [
            Layer(self.embedding, self.hidden, self.heads, self.dropout, self.compute)
            for _ in range(self.layers)
        ]
        self.output_norm, self.output_mix = nn.LayerNorm(), Linear(self.embedding, self.compute)
        self.drop = Dropout(self.dropout)

    def __call__(
        self, features: Features, tokens: Int[Array, "batch captions steps"], train: bool = False
    ) -> Float[Array, "batch captions steps vocabulary"]:
        memory, positions = self.look(features, train), jnp.arange(tokens.shape[-1])
        x = self.embed(memory, tokens, positions, train)
        for layer, regions in zip(self.stack, memory.regions, strict=True):
            x, _, _ = layer(x, positions, regions, None, train)
        return self.logits(x, train)

    def prefill(self, features: Features, steps: int) -> Cache:
        room = jnp.zeros((features["pooled"].shape[0], self.heads, steps, self.embedding // self.heads))
        return self.look(features), [KeysAndValues(room, room)] * self.layers

    def extend(
        self, cache: Cache, tokens: Int[Array, " batch"], position: Int[Array, ""]
    ) -> tuple[Cache, Prediction]:
        (memory, earlier), positions = cache, jnp.reshape(position, 1)
        x, kept, maps = self.embed(memory, tokens[:, None, None], positions), [], []
        for layer, regions, before in zip(self.stack, memory.regions, earlier, strict=True):
            x, words, weights = layer(x, positions, regions, before, False)
            kept.append(words)
            maps.append(weights[:, 0])
        return (memory, kept), Prediction(self.logits(x)[:, 0, 0], jnp.stack(maps).mean(0))

    @nn.compact
    def look(self, features: Features, train: bool = False) -> Memory:
        update = train and not self.freeze_statistics
        pooled = PromptBatchNorm(name="image_norm")(features["pooled"].astype(jnp.float32), update)
        image = Linear(self.embedding, self.compute, name="image_projection")(self.drop(pooled, train))
        regions = Linear(self.embedding, self.compute, name="region_projection")(features["grid"])
        regions = self.drop(nn.gelu(PromptBatchNorm(name="region_norm")(regions, update)), train)
        regions += self.param("region_places", nn.initializers.normal(0.1), regions.shape[1:])[None]
        return Memory(image, [layer.cross_attention.keys_and_values(regions) for layer in self.stack])

    def embed(
        self,
        memory: Memory,
        tokens: Int[Array, "batch captions steps"],
        positions: Int[Array, " steps"],
        train: bool = False,
    ) -> Tokens:
        # Sines have no parameters, so fine-tuning may bring longer captions.
        index = np.arange(self.embedding)[None]
        places = jnp.sin(
            positions[:, None] * 1e-3 ** (index // 2 * 2 / self.embedding) + index % 2 * np.pi / 2
        )
        x = self.words(tokens) * self.embedding**0.5 + memory.image[:, None, None]
        return self.drop(x, train) + places[None, None]

    def logits(self, x: Tokens, train: bool = False) -> Float[Array, "batch captions steps vocabulary"]:
        table = self.words if self.tie_embeddings else self.output_words
        mixed = self.output_mix(self.drop(self.output_norm(x), train))
        return product(mixed, table.embedding.T, self.compute) + self.word_bias
