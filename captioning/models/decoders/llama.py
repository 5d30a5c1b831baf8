"""A frozen Llama language model with low-rank adapters. It reads a picture as tokens inside its prompt."""

from collections.abc import Mapping
from functools import partial, reduce
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange
from jaxtyping import Array, Bool, Float, Int

from captioning.models.decoders.base import Decoder, Prediction
from captioning.models.features import Features
from common.nn.compute import FROZEN, Compute
from common.nn.lora import Adapted, unpacked

Tokens = Float[Array, "batch tokens width"]
HIDDEN = -1e30  # the score of a token that may not be seen


class Shape(NamedTuple):
    layers: int
    width: int
    hidden: int
    heads: int
    key_heads: int
    head_width: int
    rope_base: float
    epsilon: float

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Shape":
        """A config.json leaves out whatever equals transformers' defaults."""
        rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
        usual = {"model_type": "llama", "hidden_act": "silu", "rope_type": "default", "type": "default"}
        for name, value in usual.items():
            if (found := {**config, **rope}.get(name, value)) != value:
                raise ValueError(f"its {name} is {found}")
        width, heads = config.get("hidden_size", 4096), config.get("num_attention_heads", 32)
        return cls(
            config.get("num_hidden_layers", 32),
            width,
            config.get("intermediate_size", 11008),
            heads,
            config.get("num_key_value_heads") or heads,
            config.get("head_dim") or width // heads,
            rope.get("rope_theta", config.get("rope_theta", 10_000.0)),
            config.get("rms_norm_eps", 1e-6),
        )


class Memory(NamedTuple):
    """Each layer's keys and values. Within a layer, that axis is absent."""

    keys: Float[Array, "batch *layers key_heads tokens head_width"]
    values: Float[Array, "batch *layers key_heads tokens head_width"]


class Layout(NamedTuple):
    positions: Int[Array, " tokens"]
    visible: Bool[Array, "tokens remembered_and_tokens"]


class Norm(nn.Module):
    epsilon: float

    @nn.compact
    def __call__(self, x: Tokens) -> Tokens:
        scale = self.variable(FROZEN, "scale", jnp.ones, x.shape[-1:]).value
        return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + self.epsilon) * scale[None, None]


class Layer(nn.Module):
    """Matrices that read the same input are joined, and share an adapter."""

    shape: Shape
    rank: int
    compute: Compute

    @nn.compact
    def __call__(self, x: Tokens, layout: Layout, past: Memory | None, index: Array) -> tuple[Tokens, Memory]:
        shape, dense = self.shape, partial(Adapted, rank=self.rank, compute=self.compute)
        project = dense((shape.heads + 2 * shape.key_heads) * shape.head_width, name="query_key_value")
        heads = rearrange(
            project(Norm(shape.epsilon, name="attention_norm")(x)),
            "batch n (heads d) -> batch heads n d",
            d=shape.head_width,
        )
        query, key, value = jnp.split(heads, [shape.heads, shape.heads + shape.key_heads], axis=1)
        query, key = (_rotate(each, layout.positions, shape.rope_base) for each in (query, key))
        new = Memory(key, value)
        memories = [new] if past is None else [Memory(past.keys[:, index], past.values[:, index]), new]
        x += dense(shape.width, name="out")(_attend(query, memories, layout.visible))

        expanded = dense(2 * shape.hidden, name="gate_up")(Norm(shape.epsilon, name="feed_forward_norm")(x))
        gate, up = jnp.split(expanded, 2, axis=-1)
        return x + dense(shape.width, name="down")(nn.silu(gate) * up), new


class Llama(Decoder):
    """The prompt is `before`, the picture's tokens, `after`, and the tokenizer's start token."""

    decoding_batch_size = 48  # each row's cache takes 5 MB or more

    shape: Shape
    rank: int
    before: tuple[int, ...]
    after: tuple[int, ...]

    @property
    def needs_regions(self) -> bool:
        return True

    def setup(self) -> None:
        shape = self.shape
        self.embedding = self.variable(FROZEN, "embedding", jnp.zeros, (self.vocabulary_size, shape.width))
        # One compiled layer, in a loop: unrolled, thirty of them take a minute to compile.
        self.layers = nn.scan(
            Layer,
            variable_axes={"params": 0, FROZEN: 0},
            split_rngs={"params": True},
            in_axes=(nn.broadcast, nn.broadcast, 0),
            check_constancy_invariants=False,
        )(shape, self.rank, self.compute)
        self.norm = Norm(shape.epsilon)
        self.head = Adapted(self.vocabulary_size, 0, self.compute)

    def __call__(
        self, features: Features, tokens: Int[Array, "batch captions steps"], train: bool = False
    ) -> Float[Array, "batch captions steps vocabulary"]:
        """A picture's captions follow its one prompt in a row. Each sees only the prompt and itself."""
        prompt, (batch, captions, steps) = self._prompt(features), tokens.shape
        length = prompt.shape[1]
        owners = np.r_[np.full(length, -1), np.arange(captions).repeat(steps)]
        positions = np.r_[:length, np.tile(length + np.arange(steps), captions)]
        visible = (positions <= positions[:, None]) & ((owners == -1) | (owners == owners[:, None]))
        x = jnp.concatenate([prompt, self._embed(tokens.reshape(batch, -1))], axis=1)
        x, _ = self._read(x, Layout(jnp.asarray(positions), jnp.asarray(visible)))
        return self.head(self.norm(x[:, length:])).reshape(batch, captions, steps, -1)

    def prefill(self, features: Features, steps: int) -> tuple[Memory, Array]:
        prompt = self._prompt(features)
        batch, length, _ = prompt.shape
        _, memory = self._read(prompt, Layout(jnp.arange(length), jnp.tri(length, dtype=bool)))
        room = [(0, 0)] * 3 + [(0, steps), (0, 0)]
        # The second array's shape keeps the prompt's length.
        return jax.tree.map(lambda array: jnp.pad(array, room), memory), jnp.zeros((batch, length, 0))

    def extend(
        self, cache: tuple[Memory, Array], tokens: Int[Array, " batch"], position: Int[Array, ""]
    ) -> tuple[tuple[Memory, Array], Prediction]:
        past, prompt = cache
        place = prompt.shape[1] + position
        visible = jnp.append(jnp.arange(past.keys.shape[3]) < place, True)
        x, new = self._read(self._embed(tokens[:, None]), Layout(place[None], visible[None]), past)
        past = jax.tree.map(
            lambda old, one: jax.lax.dynamic_update_slice_in_dim(old, one, place, 3), past, new
        )
        return (past, prompt), Prediction(self.head(self.norm(x))[:, 0])

    def _read(self, x: Tokens, layout: Layout, past: Memory | None = None) -> tuple[Tokens, Memory]:
        x, memory = self.layers(x, layout, past, jnp.arange(self.shape.layers))
        return x, jax.tree.map(lambda array: array.swapaxes(0, 1), memory)

    def _embed(self, tokens: Int[Array, "batch tokens"]) -> Tokens:
        return unpacked(jnp.asarray(self.embedding.value)[tokens]).astype(jnp.float32)

    def _prompt(self, features: Features) -> Tokens:
        picture = features["grid"].astype(jnp.float32)
        before, after = (
            self._embed(jnp.array([ids], int)).repeat(len(picture), axis=0)
            for ids in (self.before, self.after)
        )
        return jnp.concatenate([before, picture, after], axis=1)


def _rotate(x: Float[Array, "batch heads tokens d"], positions: Int[Array, " tokens"], base: float) -> Array:
    """Rotary positions (Su et al. 2021), which pair each channel with the one half a head away."""
    first, second = jnp.split(x, 2, axis=-1)
    rates = base ** -np.linspace(0, 1, first.shape[-1], endpoint=False, dtype=np.float32)
    angles = jnp.outer(positions, jnp.asarray(rates))[None, None]
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def _attend(
    query: Float[Array, "batch heads tokens d"], memories: list[Memory], visible: Bool[Array, "tokens seen"]
) -> Tokens:
    """Over several memories as if they were one, since joining them would copy the whole cache."""
    key_heads, count = memories[0].keys.shape[1], query.shape[2]
    query = (
        rearrange(query, "batch (k group) n d -> batch k (group n) d", k=key_heads) * query.shape[-1] ** -0.5
    )
    scores = jnp.concatenate([query @ memory.keys.mT for memory in memories], axis=-1)
    visible = jnp.tile(visible, (query.shape[2] // count, 1))[None, None]
    weights = nn.softmax(jnp.where(visible, scores, HIDDEN))
    parts = jnp.split(weights, np.cumsum([memory.keys.shape[2] for memory in memories[:-1]]), axis=-1)
    mixed = reduce(jnp.add, (part @ memory.values for part, memory in zip(parts, memories, strict=True)))
    return rearrange(mixed, "batch k (group n) d -> batch n (k group d)", n=count)
