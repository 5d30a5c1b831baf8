"""The first phase of training: predicting each word of the reference captions."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from captioning.data.inputs import Draws, Rows
from captioning.models.model import Model
from captioning.text.corpus import Corpus
from captioning.text.vocabulary import PAD
from common.data.batches import Batch, Plan
from common.runs.run import Variables
from common.system import devices
from common.training.step import Aux, Loss


def loader(corpus: Corpus, plan: Plan, inputs: Callable[[Rows, Draws], Any]) -> Callable[[int], Batch]:
    def load(step: int) -> Batch:
        rows = devices.host_share(plan.rows(step))
        draws = devices.host_share(plan.random(step).random((plan.batch_size, 3)))
        tokens = corpus.tokens[rows, : plan.padded_length(step)]
        return {"inputs": inputs(corpus.pictures[rows], draws), "tokens": tokens}

    return load


def loss(model: Model, label_smoothing: float) -> Loss:
    def mean_over_tokens(
        variables: Variables, batch: Batch, key: PRNGKeyArray
    ) -> tuple[Float[Array, ""], Aux]:
        logits, updates = model.logits(variables, batch["inputs"], batch["tokens"], key)
        targets = batch["tokens"].T
        real = targets != PAD
        surprise, normalizer = token_surprise(logits, targets)
        smoothed = (1 - label_smoothing) * surprise + label_smoothing * (normalizer - logits.mean(-1))
        return smoothed.mean(where=real), Aux({"cross_entropy": surprise.mean(where=real)}, updates)

    return mean_over_tokens


def token_surprise(
    logits: Float[Array, "steps batch vocabulary"], targets: Int[Array, "steps batch"]
) -> tuple[Float[Array, "steps batch"], Float[Array, "steps batch"]]:
    """The negative log probability of each target, and the softmax's log normaliser."""
    normalizer = jax.nn.logsumexp(logits, axis=-1)
    # A mask, because the gradient of a gather is a scatter, which does not fuse with the softmax's.
    chosen = jnp.where(jnp.arange(logits.shape[-1]) == targets[..., None], logits, 0).sum(-1)
    return normalizer - chosen, normalizer
