"""The second phase of training: policy gradients on CIDEr-D (Rennie et al. 2017).

Each picture gets several sampled captions, and each is judged against the mean reward of the others.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from captioning.data.inputs import Draws, Rows
from captioning.metrics.cider import CiderD
from captioning.models.decoding import allowed
from captioning.models.model import Model
from captioning.text.corpus import Corpus
from captioning.training.cross_entropy import token_surprise, trimmed_length
from common.data.batches import Batch, Plan
from common.nn.compute import Variables
from common.system import devices
from common.training.step import Aux, Loss

END_MARK = "<end>"


class Reward:
    """CIDEr-D on the training references. The end counts as a word, or captions would end on "with a"."""

    def __init__(self, corpus: Corpus) -> None:
        self._tokenizer = corpus.tokenizer
        self._cider = CiderD([[(*words, END_MARK) for words in picture] for picture in corpus.references])

    def __call__(
        self,
        pictures: Rows,
        tokens: Int[np.ndarray, "batch samples steps"],
        mask: Bool[np.ndarray, "batch samples steps"],
    ) -> Float[np.ndarray, "batch samples"]:
        captions = [self._words(tokens[index][mask[index]].tolist()) for index in np.ndindex(mask.shape[:2])]
        scores = self._cider.scores(pictures.repeat(tokens.shape[1]), captions)
        return scores.reshape(tokens.shape[:2]).astype(np.float32)

    def _words(self, ids: list[int]) -> list[str]:
        ended = ids[-1] == self._tokenizer.special.end
        return self._tokenizer.scored_words(ids[: len(ids) - ended]) + [END_MARK] * ended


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
        drawn = model.generate(variables, batch["inputs"], key, samples)
        steps = trimmed_length(int(drawn.mask.sum(1).max()))
        tokens, mask = (
            devices.from_global_batch(array).reshape(-1, samples, array.shape[1])[..., :steps]
            for array in (drawn.tokens, drawn.mask)
        )
        rewards = reward(devices.host_share(plan.rows(step)), tokens, mask)
        return batch | devices.to_global_batch({"tokens": tokens, "mask": mask, "rewards": rewards})

    return sample


def loss(model: Model) -> Loss:
    def policy_gradient(variables: Variables, batch: Batch, _: PRNGKeyArray) -> tuple[Float[Array, ""], Aux]:
        # No dropout: the gradient must be that of the distribution which the captions were drawn from.
        tokens, mask, rewards = batch["tokens"], batch["mask"], batch["rewards"]
        logits, _updates = model.logits(variables, batch["inputs"], tokens, None)
        logits = allowed(logits, jnp.arange(tokens.shape[-1]), model.decoding.special)
        surprise, _normalizer = token_surprise(logits, tokens)
        samples = rewards.shape[1]
        advantages = (rewards - rewards.mean(1, keepdims=True)) * samples / (samples - 1)
        value = (surprise.sum(-1, where=mask) * advantages).sum() / mask.sum()
        return value, Aux({"reward": rewards.mean()}, {})

    return policy_gradient
