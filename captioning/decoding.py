"""Writing captions, a word at a time: greedily, or by sampling for self-critical training."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from captioning.cells import CellState
from captioning.decoder import Decoder, repeat
from captioning.features import Features
from captioning.vocabulary import END, PAD, START
from common.run import Variables


class Captions(NamedTuple):
    tokens: Int[Array, "batch steps"]  # words, then END unless the caption was cut off, then PAD
    attention: Float[Array, "batch steps regions"]  # no regions without spatial attention


class _Carry(NamedTuple):
    position: Int[Array, ""]
    state: CellState
    previous: Int[Array, " batch"]
    finished: Bool[Array, " batch"]
    captions: Captions


def allowed(
    logits: Float[Array, "*steps batch vocabulary"], position: Int[Array, "*steps"]
) -> Float[Array, "*steps batch vocabulary"]:
    """Rules out the special tokens, and an end before the first word."""
    lowest = jnp.where(position == 0, END + 1, END)[..., None, None]
    return jnp.where(jnp.arange(logits.shape[-1]) < lowest, -1e30, logits)


def generate(
    decoder: Decoder,
    variables: Variables,
    features: Features,
    max_words: int,
    key: PRNGKeyArray | None = None,
    samples: int = 1,
) -> Captions:
    """The most probable word at each step or, given a key, `samples` random captions for each picture."""
    apply: Callable[..., Any] = partial(decoder.apply, variables)
    memory, state = repeat(apply(features, method="start"), samples)
    batch, steps = len(state.hidden), max_words + 1  # the last step only tells whether the sentence ends
    regions = 0 if memory.regions is None else memory.regions.shape[1]

    def advance(carry: _Carry) -> _Carry:
        reading = apply(memory, carry.previous, method="read")
        state, output = apply(memory, carry.state, reading, method="step")
        logits = allowed(apply(memory, output, method="logits"), carry.position)
        if key is None:
            word = logits.argmax(-1)
        else:
            # With replacement, this draws one number for each row and not one for each word.
            keys = jax.random.split(jax.random.fold_in(key, carry.position), batch)
            word = jax.vmap(lambda k, p: jax.random.choice(k, len(p), p=p))(keys, jax.nn.softmax(logits))
        past_limit = (carry.position == max_words) & (word != END)
        word = jnp.where(carry.finished | past_limit, PAD, word)
        tokens, attention = carry.captions
        if regions:
            attention = attention.at[:, carry.position].set(output.attention)
        captions = Captions(tokens.at[:, carry.position].set(word), attention)
        return _Carry(carry.position + 1, state, word, carry.finished | (word == END), captions)

    blank = Captions(jnp.full((batch, steps), PAD), jnp.zeros((batch, steps, regions)))
    first = _Carry(jnp.int32(0), state, jnp.full(batch, START), jnp.zeros(batch, bool), blank)
    return jax.lax.while_loop(lambda c: (c.position < steps) & ~c.finished.all(), advance, first).captions
