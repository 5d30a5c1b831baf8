"""Writing captions, a word at a time: greedily, or by sampling for self-critical training."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from captioning.models.decoders.cells import CellState
from captioning.models.decoders.recurrent import Decoder, Memory, repeat
from captioning.models.features import Features
from captioning.text.vocabulary import END, PAD, START
from common.runs.run import Variables
from common.system import devices

FEWEST_ROWS = 16  # below this, reading the weights takes longer than multiplying by them


class Captions(NamedTuple):
    tokens: Int[Array, "batch steps"]  # words, then END unless the caption was cut off, then PAD
    attention: Float[Array, "batch steps regions"]  # no regions without spatial attention


class _Active(NamedTuple):
    """The rows of the batch that are still being computed."""

    rows: Int[Array, " active"]
    memory: Memory
    state: CellState
    previous: Int[Array, " active"]
    finished: Bool[Array, " active"]


class _Carry(NamedTuple):
    position: Int[Array, ""]
    active: _Active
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
        position, (rows, memory, state, previous, finished), (tokens, attention) = carry
        state, output = apply(memory, state, apply(memory, previous, method="read"), method="step")
        logits = allowed(apply(memory, output, method="logits"), position)
        if key is None:
            word = _argmax(logits)
        else:
            # With replacement, this draws one number for each row and not one for each word.
            keys = jax.random.split(jax.random.fold_in(key, position), batch)[rows]
            word = jax.vmap(lambda k, p: jax.random.choice(k, len(p), p=p))(keys, jax.nn.softmax(logits))
        word = jnp.where(finished | ((position == max_words) & (word != END)), PAD, word)
        place = slice(None) if len(rows) == batch else rows, position
        captions = Captions(
            tokens.at[place].set(word), attention.at[place].set(output.attention) if regions else attention
        )
        return _Carry(position + 1, _Active(rows, memory, state, word, finished | (word == END)), captions)

    def has_more_than(count: int, carry: _Carry) -> Bool[Array, ""]:
        return (carry.position < steps) & ((~carry.active.finished).sum() > count)

    active = _Active(jnp.arange(batch), memory, state, jnp.full(batch, START), jnp.zeros(batch, bool))
    blank = Captions(jnp.full((batch, steps), PAD), jnp.zeros((batch, steps, regions)))
    carry = _Carry(jnp.int32(0), active, blank)
    # Most captions end long before the longest. A CPU gains by leaving them out; an accelerator would not.
    while devices.is_one_cpu() and (kept := len(carry.active.rows) // 3) >= FEWEST_ROWS:
        carry = jax.lax.while_loop(partial(has_more_than, kept), advance, carry)
        unfinished_first = jnp.argsort(carry.active.finished)[:kept]
        carry = carry._replace(active=jax.tree.map(itemgetter(unfinished_first), carry.active))
    return jax.lax.while_loop(partial(has_more_than, 0), advance, carry).captions


def _argmax(logits: Float[Array, "batch vocabulary"]) -> Int[Array, " batch"]:
    """Two plain reductions, which XLA vectorises on a CPU, unlike its own argmax."""
    index = jnp.arange(logits.shape[1], dtype=jnp.float32)[None]
    return jnp.where(logits < logits.max(1, keepdims=True), jnp.inf, index).min(1).astype(jnp.int32)
