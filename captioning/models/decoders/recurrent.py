"""The recurrent decoder. `step` serves both teacher forcing and generation.

Whatever does not depend on the recurrent state is in `read` and `mix`, which take one position or all
of them at once, so that training does that work in a few large products outside the scan.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from captioning.models.decoders.base import Cache, Decoder, Prediction, repeat
from captioning.models.decoders.cells import CELLS, CellState
from captioning.models.decoders.layers import Linear, PromptBatchNorm
from captioning.models.features import Features
from common.nn.compute import Compute
from common.nn.layers import Dropout
from common.nn.products import product

ATTENTION_WIDTH = 128


class Memory(NamedTuple):
    """What the decoder keeps of a picture."""

    image: Float[Array, "batch embedding"]
    gates: Float[Array, "batch gates"] | None = None  # the image's part of every step's input
    channels: Float[Array, "batch width"] | None = None
    regions: Float[Array, "batch regions embedding"] | None = None
    keys: Float[Array, "batch regions attention"] | None = None


class Reading(NamedTuple):
    """What a word contributes to its step."""

    input: Float[Array, "*steps batch width"]
    query: Float[Array, "*steps batch attention"] | None


class Output(NamedTuple):
    hidden: Float[Array, "*steps batch hidden"]
    context: Float[Array, "*steps batch embedding"] | None = None
    attention: Float[Array, "*steps batch regions"] | None = None


class Query(nn.Module):
    """Projects to one number for each channel of the features, or for each component of a region's key."""

    compute: Compute
    use_bias: bool = True

    @nn.compact
    def __call__(self, inputs: Float[Array, "*batch width"], memory: Memory) -> Float[Array, "*batch query"]:
        width = ATTENTION_WIDTH if memory.channels is None else memory.channels.shape[-1]
        return Linear(width, self.compute, self.use_bias)(inputs)


class Recurrent(Decoder):
    cell: str = "lstm"
    attention: str = "none"
    image: str = "first_input"
    embedding: int = 256
    hidden: int = 512
    dropout: float = 0.0
    tie_embeddings: bool = False

    @property
    def needs_regions(self) -> bool:
        return self.attention == "spatial"

    @property
    def has_heat_maps(self) -> bool:
        return self.needs_regions

    @property
    def mixes_output(self) -> bool:
        """The report's models go straight from the hidden state to the words."""
        return self.tie_embeddings or self.image == "every_step" or self.attention == "spatial"

    @nn.nowrap
    def linear(self, features: int, **options: Any) -> Linear:
        return Linear(features, self.compute, **options)

    def setup(self) -> None:
        gates = CELLS[self.cell].gates * self.hidden
        # A layer that a variant never calls has no parameters.
        self.words = nn.Embed(self.vocabulary_size, self.embedding)
        self.output_words = nn.Embed(
            self.vocabulary_size, self.embedding if self.mixes_output else self.hidden
        )
        self.word_bias = self.param("word_bias", nn.initializers.zeros, self.vocabulary_size)
        self.drop = Dropout(self.dropout)
        self.input_gates = self.linear(gates)
        self.hidden_gates = self.linear(gates, use_bias=False)
        self.image_gates = self.linear(gates, use_bias=False)
        self.context_gates = self.linear(gates, use_bias=False)
        self.word_query = Query(self.compute)
        self.hidden_query = Query(self.compute, use_bias=False)
        self.word_mix = self.linear(self.embedding)
        self.channel_mix = self.linear(self.embedding, use_bias=False)
        self.output_mix = self.linear(self.embedding)
        if self.attention == "spatial":
            self.region_score = self.param("region_score", nn.initializers.normal(0.1), ATTENTION_WIDTH)

    def __call__(
        self, features: Features, tokens: Int[Array, "batch captions steps"], train: bool = False
    ) -> Float[Array, "batch captions steps vocabulary"]:
        memory, state = repeat(self.start(features, train), tokens.shape[1])
        readings = self.read(memory, tokens.reshape(-1, tokens.shape[-1]).T, train)
        scan = nn.scan(
            lambda decoder, state, reading: decoder.step(memory, state, reading),
            variable_broadcast="params",
            split_rngs={"params": False},
        )
        mixed = self.mix(memory, scan(self, state, readings)[1], train)
        return self.logits(mixed.swapaxes(0, 1).reshape(*tokens.shape, -1))

    def prefill(self, features: Features, steps: int) -> Cache:
        return self.start(features)

    def extend(
        self, cache: Cache, tokens: Int[Array, " batch"], position: Int[Array, ""]
    ) -> tuple[Cache, Prediction]:
        memory, state = cache
        state, output = self.step(memory, state, self.read(memory, tokens))
        return (memory, state), Prediction(self.logits(self.mix(memory, output)), output.attention)

    @nn.compact
    def start(self, features: Features, train: bool = False) -> tuple[Memory, CellState]:
        pooled = features["pooled"].astype(jnp.float32)
        update = train and not self.freeze_statistics
        state = CellState(*jnp.zeros((2, len(pooled), self.hidden)))
        project = self.linear(self.embedding, name="image_projection")
        normalize = PromptBatchNorm(name="image_norm")
        if self.image == "first_input":
            memory = Memory(normalize(project(pooled), update))
            gates = self.input_gates(memory.image)
            state = CELLS[self.cell].update(state, gates, jnp.zeros_like(gates))
        else:
            image = project(self.drop(normalize(pooled, update), train))
            memory = Memory(image, self.image_gates(self.drop(image, train)))

        if self.attention == "channel":
            memory = memory._replace(channels=pooled)
        elif self.attention == "spatial":
            regions = self.linear(self.embedding, name="region_projection")(features["grid"])
            regions = nn.gelu(PromptBatchNorm(name="region_norm")(regions, update))
            regions += self.param("region_places", nn.initializers.normal(0.1), regions.shape[1:])[None]
            keys = self.linear(ATTENTION_WIDTH, name="region_keys")(regions)
            memory = memory._replace(regions=regions, keys=keys)
        return memory, state

    def read(self, memory: Memory, words: Int[Array, "*steps batch"], train: bool = False) -> Reading:
        embedded = self.drop(self.words(words) * self.embedding**0.5, train)
        query = None if self.attention == "none" else self.word_query(embedded, memory)
        if self.attention == "channel":
            return Reading(self.word_mix(embedded), query)
        return Reading(self.input_gates(embedded), query)

    def step(self, memory: Memory, state: CellState, reading: Reading) -> tuple[CellState, Output]:
        gates, context, weights = reading.input, None, None
        if reading.query is not None:
            query = reading.query + self.hidden_query(state.hidden, memory)
        if memory.channels is not None:
            # The report's a = softmax(W [e; h]) and input W' [e; a * f], with W and W' split by their inputs.
            gates = self.input_gates(gates + self.channel_mix(nn.softmax(query) * memory.channels))
        elif memory.keys is not None and memory.regions is not None:
            weights = nn.softmax((jnp.tanh(query[:, None] + memory.keys) * self.region_score).sum(-1))
            context = jnp.einsum("br,bre->be", weights, memory.regions)
            gates += self.context_gates(context)
        if memory.gates is not None:
            gates += memory.gates
        state = CELLS[self.cell].update(state, gates, self.hidden_gates(state.hidden))
        return state, Output(state.hidden, context, weights)

    def mix(self, memory: Memory, output: Output, train: bool = False) -> Float[Array, "*steps batch width"]:
        x = output.hidden
        if output.context is not None:
            x = jnp.concatenate([x, output.context], axis=-1)
        x = self.drop(x, train)
        if self.mixes_output:
            x = self.output_mix(x)
        return x + memory.image if self.image == "every_step" else x

    def logits(self, x: Float[Array, "*batch width"]) -> Float[Array, "*batch vocabulary"]:
        table = self.words if self.tie_embeddings else self.output_words
        return product(x, table.embedding.T, self.compute) + self.word_bias
