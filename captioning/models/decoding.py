"""Writing captions, a token at a time: greedily, or by sampling for self-critical training."""

from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from captioning.models.decoders.base import Cache, Decoder, repeat
from captioning.models.features import Features
from captioning.text.tokenizer import SpecialIds
from common.nn.compute import Variables

FEWEST_ROWS = 16  # below this, reading the weights takes longer than multiplying by them
IMPOSSIBLE = -1e30  # finite, so that a masked loss has a gradient


@dataclass(frozen=True)
class Decoding:
    special: SpecialIds
    max_words: int  # in tokens, before the end
    no_repeat_ngram: int = 0  # greedy decoding writes no phrase of this many tokens twice
    drop_finished: bool = False  # most captions end long before the longest, which one CPU gains from


class Captions(NamedTuple):
    tokens: Int[Array, "batch steps"]  # with the end token, unless the caption was cut off
    mask: Bool[Array, "batch steps"]  # False for the padding after that
    log_probability: Float[Array, " batch"]  # of writing just this, and ending there
    attention: Float[Array, "batch steps regions"]  # no regions if the decoder has no heat maps


class _Active(NamedTuple):
    """The rows of the batch that are still being computed."""

    rows: Int[Array, " active"]
    cache: Cache
    previous: Int[Array, " active"]
    finished: Bool[Array, " active"]


class _Carry(NamedTuple):
    position: Int[Array, ""]
    active: _Active
    captions: Captions


def allowed(
    logits: Float[Array, "*batch vocabulary"], position: Int[Array, "..."], special: SpecialIds
) -> Float[Array, "*batch vocabulary"]:
    """Rules out the banned tokens, and an end before the first word."""
    ids = np.arange(logits.shape[-1])
    first, later = np.isin(ids, [*special.banned, special.end]), np.isin(ids, special.banned)
    banned = jnp.stack([first, later])[jnp.minimum(position, 1)]
    return jnp.where(jnp.broadcast_to(banned, logits.shape), IMPOSSIBLE, logits)


def generate(
    decoder: Decoder,
    decoding: Decoding,
    variables: Variables,
    features: Features,
    key: PRNGKeyArray | None = None,
    samples: int = 1,
) -> Captions:
    """The most probable token at each step or, given a key, `samples` random captions for each picture."""
    apply: Any = partial(decoder.apply, variables)
    special = decoding.special
    batch, steps = samples * len(features["pooled"]), decoding.max_words + 1  # the last is only for the end
    regions = features["grid"].shape[1] if decoder.has_heat_maps else 0

    def advance(carry: _Carry) -> _Carry:
        position, (rows, cache, previous, finished), (tokens, mask, log_probability, attention) = carry
        place = slice(None) if len(rows) == batch else rows
        cache, prediction = apply(cache, previous, position, method="extend")
        logits = allowed(prediction.logits, position, special)
        if key is None:
            token = _argmax(_without_repeats(logits, tokens[place], position, decoding))
        else:
            # With replacement, this draws one number for each row and not one for each word.
            keys = jax.random.split(jax.random.fold_in(key, position), batch)[rows]
            token = jax.vmap(lambda k, p: jax.random.choice(k, len(p), p=p))(keys, jax.nn.softmax(logits))
        cut_off = (position == steps - 1) & (token != special.end)
        chosen = jnp.take_along_axis(logits, jnp.where(cut_off, special.end, token)[:, None], 1)[:, 0]
        real = ~(finished | cut_off)
        captions = Captions(
            tokens.at[place, position].set(token * real),
            mask.at[place, position].set(real),
            log_probability.at[rows].add(jnp.where(finished, 0, chosen - jax.nn.logsumexp(logits, 1))),
            attention.at[place, position].set(prediction.attention) if regions else attention,
        )
        return _Carry(position + 1, _Active(rows, cache, token, finished | (token == special.end)), captions)

    def has_more_than(count: int, carry: _Carry) -> Bool[Array, ""]:
        return (carry.position < steps) & ((~carry.active.finished).sum() > count)

    cache = repeat(apply(features, steps, method="prefill"), samples)
    active = _Active(jnp.arange(batch), cache, jnp.full(batch, special.start), jnp.zeros(batch, bool))
    tokens = jnp.zeros((batch, steps), jnp.int32)
    blank = Captions(tokens, tokens.astype(bool), jnp.zeros(batch), jnp.zeros((batch, steps, regions)))
    carry = _Carry(jnp.int32(0), active, blank)
    while decoding.drop_finished and (kept := len(carry.active.rows) // 3) >= FEWEST_ROWS:
        carry = jax.lax.while_loop(partial(has_more_than, kept), advance, carry)
        unfinished_first = jnp.argsort(carry.active.finished)[:kept]
        carry = carry._replace(active=jax.tree.map(itemgetter(unfinished_first), carry.active))
    return jax.lax.while_loop(partial(has_more_than, 0), advance, carry).captions


def _without_repeats(
    logits: Float[Array, "batch vocabulary"],
    written: Int[Array, "batch steps"],
    position: Int[Array, ""],
    decoding: Decoding,
) -> Float[Array, "batch vocabulary"]:
    """Rules out each token that would complete a phrase which its caption already has."""
    if not decoding.no_repeat_ngram:
        return logits
    plain = jnp.array(decoding.special.lower_case)[written] if decoding.special.lower_case else written
    places = jnp.arange(written.shape[1])
    repeats = ((places >= decoding.no_repeat_ngram - 1) & (places < position))[None]
    for back in range(1, decoding.no_repeat_ngram):
        repeats &= jnp.roll(plain, back, axis=1) == plain[:, position - back, None]
    ceiling = jnp.where(repeats, IMPOSSIBLE, jnp.inf)
    return logits.at[jnp.arange(len(logits))[:, None], jnp.stack([written, plain])].min(ceiling)


def _argmax(logits: Float[Array, "batch vocabulary"]) -> Int[Array, " batch"]:
    """Two plain reductions, which XLA vectorises on a CPU, unlike its own argmax."""
    index = jnp.arange(logits.shape[1], dtype=jnp.float32)[None]
    return jnp.where(logits < logits.max(1, keepdims=True), jnp.inf, index).min(1).astype(jnp.int32)
