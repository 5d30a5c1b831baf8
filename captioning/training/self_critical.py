"""The second phase of training: policy gradients on CIDEr-D (Rennie et al. 2017).

Each picture gets several sampled captions, and each is judged against the mean reward of the others.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from captioning.data.inputs import Draws, Rows
from captioning.metrics.cider import CiderD
from captioning.models.decoding import allowed
from captioning.models.model import Model
from captioning.text.corpus import Corpus
from captioning.text.vocabulary import END, PAD
from captioning.training.cross_entropy import token_surprise
from common.data.batches import Batch, Plan
from common.runs.run import Variables
from common.system import devices
from common.training.step import Aux, Loss

END_MARK = "<end>"


class Reward:
    """CIDEr-D on the training references. The end counts as a word, or captions would end on "with a"."""

    def __init__(self, corpus: Corpus) -> None:
        self._vocabulary = corpus.vocabulary
        self._cider = CiderD([[(*words, END_MARK) for words in picture] for picture in corpus.references])

    def __call__(
        self, pictures: Rows, tokens: Int[np.ndarray, "batch samples steps"]
    ) -> Float[np.ndarray, "batch samples"]:
        captions = [
            self._vocabulary.decode(ids) + [END_MARK] * (END in ids)
            for ids in tokens.reshape(-1, tokens.shape[-1])
        ]
        scores = self._cider.scores(pictures.repeat(tokens.shape[1]), captions)
        return scores.reshape(tokens.shape[:2]).astype(np.float32)


def loader(plan: Plan, inputs: Callable[[Rows, Draws], Any]) -> Callable[[int], Batch]:
    def load(step: int) -> Batch:
        draws = devices.host_share(plan.random(step).random((plan.batch_size, 3)))
        return {"inputs": inputs(devices.host_share(plan.rows(step)), draws)}

    return load


def sampler(
    model: Model, reward: Reward, plan: Plan, samples: int
) -> Callable[[Variables, Batch, int], Batch]:
    """Adds sampled captions and their rewards to a batch."""

    def sample(variables: Variables, batch: Batch, step: int) -> Batch:
        key = jax.random.fold_in(jax.random.key(plan.seed), step)
        tokens = devices.from_global_batch(model.generate(variables, batch["inputs"], key, samples).tokens)
        tokens = tokens.reshape(-1, samples, tokens.shape[-1])
        rewards = reward(devices.host_share(plan.rows(step)), tokens)
        return batch | devices.to_global_batch({"tokens": tokens, "rewards": rewards})

    return sample


def loss(model: Model) -> Loss:
    def policy_gradient(variables: Variables, batch: Batch, _: PRNGKeyArray) -> tuple[Float[Array, ""], Aux]:
        # No dropout: the gradient must be that of the distribution which the captions were drawn from.
        logits, _updates = model.logits(variables, batch["inputs"], batch["tokens"], None)
        targets = batch["tokens"].reshape(-1, len(logits)).T
        real = targets != PAD
        surprise, _normalizer = token_surprise(allowed(logits, jnp.arange(len(logits))), targets)
        rewards = batch["rewards"]
        samples = rewards.shape[1]
        advantages = (rewards - rewards.mean(1, keepdims=True)) * samples / (samples - 1)
        value = (jnp.where(real, surprise, 0) * advantages.reshape(1, -1)).sum() / real.sum()
        return value, Aux({"reward": rewards.mean()}, {})

    return policy_gradient
