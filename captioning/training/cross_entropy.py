"""The first phase of training: predicting each token of the reference captions."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from captioning.data.inputs import Draws, Rows
from captioning.models.model import Model
from captioning.text.corpus import Corpus
from common.data.batches import Batch, Plan
from common.nn.compute import Variables
from common.system import devices
from common.training.step import Aux, Loss

SHORTEST_TRIMMED = 32  # steps; below this, another length would cost more to compile than it saves


def example_lengths(corpus: Corpus, captions_per_picture: int) -> Int[np.ndarray, " examples"]:
    """An example is a caption or, given `captions_per_picture`, a picture with that many of its captions."""
    if not captions_per_picture:
        return corpus.lengths
    return np.maximum.reduceat(corpus.lengths, np.unique(corpus.pictures, return_index=True)[1])


def loader(
    corpus: Corpus, plan: Plan, inputs: Callable[[Rows, Draws], Any], captions_per_picture: int = 0
) -> Callable[[int], Batch]:
    lengths = example_lengths(corpus, captions_per_picture)
    _, firsts, counts = np.unique(corpus.pictures, return_index=True, return_counts=True)
    slots = np.arange(min(captions_per_picture, counts.max()) or 1)

    def load(step: int) -> Batch:
        rows, random = devices.host_share(plan.rows(step)), plan.random(step)
        draws = devices.host_share(random.random((plan.batch_size, 3)))
        if captions_per_picture:  # from a random one onwards, so that a picture with more uses them all
            offsets = devices.host_share(random.integers(counts[plan.rows(step)]))
            pictures, present = rows, slots < counts[rows, None]
            captions = firsts[rows, None] + (offsets[:, None] + slots) % counts[rows, None]
        else:
            pictures, present, captions = corpus.pictures[rows], slots == 0, rows[:, None]
        steps = min(plan.padded_length(step), trimmed_length(int(lengths[plan.rows(step)].max())))
        tokens, mask = corpus.padded(captions, steps)
        return {"inputs": inputs(pictures, draws), "tokens": tokens, "mask": mask & present[..., None]}

    return load


def trimmed_length(longest: int) -> int:
    """Steps enough for a batch, so that one very long caption does not slow the batches that lack it."""
    return max(SHORTEST_TRIMMED, 1 << (longest - 1).bit_length())


def loss(model: Model, label_smoothing: float) -> Loss:
    def mean_over_tokens(
        variables: Variables, batch: Batch, key: PRNGKeyArray
    ) -> tuple[Float[Array, ""], Aux]:
        logits, updates = model.logits(variables, batch["inputs"], batch["tokens"], key)
        mask = batch["mask"]
        surprise, normalizer = token_surprise(logits, batch["tokens"])
        smoothed = (1 - label_smoothing) * surprise + label_smoothing * (normalizer - logits.mean(-1))
        return smoothed.mean(where=mask), Aux({"cross_entropy": surprise.mean(where=mask)}, updates)

    return mean_over_tokens


def token_surprise(
    logits: Float[Array, "*batch vocabulary"], targets: Int[Array, "*batch"]
) -> tuple[Float[Array, "*batch"], Float[Array, "*batch"]]:
    """The negative log probability of each target, and the softmax's log normaliser."""
    normalizer = jax.nn.logsumexp(logits, axis=-1)
    # A mask, because the gradient of a gather is a scatter, which does not fuse with the softmax's.
    chosen = jnp.where(jnp.arange(logits.shape[-1]) == targets[..., None], logits, 0).sum(-1)
    return normalizer - chosen, normalizer
