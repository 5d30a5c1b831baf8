"""The recurrent decoder. `step` serves both teacher forcing and generation.

Whatever does not depend on the recurrent state is in `read` and `logits`, which take one position or all
of them at once, so that training does that work in a few large products outside the scan.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from captioning.models.decoders.cells import CELLS, CellState
from captioning.models.features import Features
from captioning.text.vocabulary import START
from common.nn.compute import PLAIN, Compute
from common.nn.layers import Dropout
from common.nn.products import product

ATTENTIONS = ("none", "channel", "spatial")
IMAGE_INPUTS = ("first_input", "every_step")
ATTENTION_WIDTH = 128


class Memory(NamedTuple):
    """What the decoder keeps of a picture."""

    image: Float[Array, "batch embedding"]
    drive: Float[Array, "batch gates"] | None = None  # the image's part of every step's input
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


class Query(nn.Module):
    """Projects to one number for each channel of the features, or for each component of a region's key."""

    compute: Compute
    use_bias: bool = True

    @nn.compact
    def __call__(self, inputs: Float[Array, "*batch width"], memory: Memory) -> Float[Array, "*batch query"]:
        width = ATTENTION_WIDTH if memory.channels is None else memory.channels.shape[-1]
        return Linear(width, self.compute, self.use_bias)(inputs)


class PromptBatchNorm(nn.Module):
    """Batch norm whose running statistics are a plain mean at first, so that they never lag a short run."""

    @nn.compact
    def __call__(self, inputs: Float[Array, "*batch width"], update: bool) -> Float[Array, "*batch width"]:
        count = self.variable("batch_stats", "count", jnp.zeros, ())
        momentum: Any = jnp.minimum(count.value / (count.value + 1), 0.95)
        if update and not self.is_initializing():
            count.value += 1
        return nn.BatchNorm(use_running_average=not update, momentum=momentum)(inputs)


class Decoder(nn.Module):
    vocabulary_size: int
    cell: str = "lstm"
    attention: str = "none"
    image: str = "first_input"
    embedding: int = 256
    hidden: int = 512
    dropout: float = 0.0
    tie_embeddings: bool = False
    freeze_statistics: bool = False  # for fine-tuning, where a few similar pictures would skew them
    compute: Compute = PLAIN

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
        self, features: Features, targets: Int[Array, "batch *samples steps"], train: bool = False
    ) -> Float[Array, "steps captions vocabulary"]:
        """Teacher forcing: the logits of each target, given the targets before it."""
        memory, state = self.start(features, train)
        if targets.ndim == 3:
            memory, state = repeat((memory, state), targets.shape[1])
        previous = jnp.roll(targets.reshape(-1, targets.shape[-1]).T, 1, axis=0).at[0].set(START)
        readings = self.read(memory, previous, train)
        scan = nn.scan(
            lambda decoder, state, reading: decoder.step(memory, state, reading),
            variable_broadcast="params",
            split_rngs={"params": False},
        )
        return self.logits(memory, scan(self, state, readings)[1], train)

    @nn.compact
    def start(self, features: Features, train: bool = False) -> tuple[Memory, CellState]:
        pooled = features["pooled"].astype(jnp.float32)
        update = train and not self.freeze_statistics
        state = CellState(*jnp.zeros((2, len(pooled), self.hidden)))
        project = self.linear(self.embedding, name="image_projection")
        normalize = PromptBatchNorm(name="image_norm")
        if self.image == "first_input":
            memory = Memory(normalize(project(pooled), update))
            drive = self.input_gates(memory.image)
            state = CELLS[self.cell].update(state, drive, jnp.zeros_like(drive))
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
        drive, context, weights = reading.input, None, None
        if reading.query is not None:
            query = reading.query + self.hidden_query(state.hidden, memory)
        if memory.channels is not None:
            # The report's a = softmax(W [e; h]) and input W' [e; a * f], with W and W' split by their inputs.
            drive = self.input_gates(drive + self.channel_mix(nn.softmax(query) * memory.channels))
        elif memory.keys is not None and memory.regions is not None:
            weights = nn.softmax((jnp.tanh(query[:, None] + memory.keys) * self.region_score).sum(-1))
            context = jnp.einsum("br,bre->be", weights, memory.regions)
            drive += self.context_gates(context)
        if memory.drive is not None:
            drive += memory.drive
        state = CELLS[self.cell].update(state, drive, self.hidden_gates(state.hidden))
        return state, Output(state.hidden, context, weights)

    def logits(
        self, memory: Memory, output: Output, train: bool = False
    ) -> Float[Array, "*steps batch vocabulary"]:
        x = output.hidden
        if output.context is not None:
            x = jnp.concatenate([x, output.context], axis=-1)
        x = self.drop(x, train)
        if self.mixes_output:
            x = self.output_mix(x)
        if self.image == "every_step":
            x += memory.image
        table = self.words if self.tie_embeddings else self.output_words
        return product(x, table.embedding.T, self.compute) + self.word_bias


def repeat(tree: Any, times: int) -> Any:
    """Each row `times` over, for several captions of one picture."""
    return jax.tree.map(lambda array: jnp.repeat(array, times, axis=0), tree)
