"""Both phases' batches and losses, and the optimiser that follows them."""

import jax
import numpy as np
import optax
import pytest

from captioning.config import Settings
from captioning.models.decoders.recurrent import Recurrent
from captioning.models.decoding import Decoding
from captioning.models.model import Model
from captioning.text import corpus, vocabulary
from captioning.training import cross_entropy, job, self_critical
from common.data.batches import Plan

DECODER = Recurrent(vocabulary_size=8, embedding=4, hidden=4, freeze_statistics=True)
MODEL = Model(None, DECODER, Decoding(vocabulary.Vocabulary.special, 1))
FEATURES = {"pooled": np.ones((1, 3), np.float32)}


@pytest.fixture(scope="module")
def variables():
    return jax.jit(MODEL.initialize_decoder)(jax.random.key(0), FEATURES)


def build(captions):
    return corpus.build(captions, vocabulary.learn(captions, 1), 0)


def batches(built, captions_per_picture, steps):
    lengths = cross_entropy.example_lengths(built, captions_per_picture)
    plan = Plan(len(lengths), 4, 0, lengths)
    return map(cross_entropy.loader(built, plan, lambda rows, _: rows, captions_per_picture), range(steps))


def test_a_batch_of_pictures_has_their_own_captions_and_in_time_all_of_them():
    captions = [[f"p{i} c{j}" + " x" * j for j in range(1 + i % 5)] for i in range(16)]
    built, seen = build(captions), set()
    for batch in batches(built, 3, 40):
        for picture, tokens, mask in zip(batch["inputs"], batch["tokens"], batch["mask"], strict=True):
            texts = [built.tokenizer.decode(t[m]) for t, m in zip(tokens, mask, strict=True) if m.any()]
            assert len(texts) == len(set(texts) & set(captions[picture])) == min(3, len(captions[picture]))
            seen.update(texts)
    assert len(seen) == sum(map(len, captions))


def test_one_very_long_caption_lengthens_only_its_own_batch():
    built = build([["a dog"]] * 15 + [["a " * 200]])
    assert sorted(batch["tokens"].shape[-1] for batch in batches(built, 0, 4)) == [32, 32, 32, 201]


@pytest.mark.parametrize("smoothing", [0.0, 0.2])
def test_the_loss_is_optaxs_on_smoothed_labels_where_the_mask_is_set(variables, smoothing):
    variables = variables | {"params": variables["params"] | {"word_bias": np.arange(8.0) ** 2 / 8}}
    tokens, mask = np.array([[[4, 0, 3], [7, 3, 5]]]), np.array([[[1, 1, 1], [1, 1, 0]]], bool)
    batch, key = {"inputs": FEATURES, "tokens": tokens, "mask": mask}, jax.random.key(0)
    value, aux = jax.jit(cross_entropy.loss(MODEL, smoothing))(variables, batch, key)
    logits, labels = jax.jit(MODEL.logits)(variables, FEATURES, tokens, key)[0][mask], np.eye(8)[tokens[mask]]
    for found, share in ((value, smoothing), (aux.metrics["cross_entropy"], 0)):
        expected = optax.softmax_cross_entropy(logits, optax.smooth_labels(labels, share)).mean()
        assert float(found) == pytest.approx(float(expected), rel=1e-5)


def test_the_reward_counts_the_end():
    built = build([["a dog plays with a ball"], ["a cat sits"], ["two men run"]])
    tokens, mask = built.padded(np.array([[0, 0]]), 7)
    mask[0, 1, -1] = False
    ended, cut_off = self_critical.Reward(built)(np.array([0]), tokens, mask)[0]
    assert ended == pytest.approx(10) and cut_off < ended


def test_descent_favours_the_better_caption_whatever_the_rewards_level(variables):
    gradient = jax.jit(jax.grad(self_critical.loss(MODEL), has_aux=True))

    def bias_gradient(*rewards):
        tokens = np.array([[[4, 6], [5, 7]]])
        batch = {"inputs": FEATURES, "tokens": tokens, "mask": tokens < 6, "rewards": np.array([rewards])}
        return gradient(variables, batch, None)[0]["params"]["word_bias"]

    np.testing.assert_allclose(bias_gradient(1.0, 0.0), [0, 0, 0, 0, -0.5, 0.5, 0, 0], atol=1e-6)
    np.testing.assert_allclose(bias_gradient(6.0, 5.0), bias_gradient(1.0, 0.0), atol=1e-6)


@pytest.mark.parametrize(("phase", "rate"), [("optimizer", 1e-2), ("self_critical.optimizer", 1e-3)])
def test_the_encoder_learns_at_its_own_rate_which_falls_with_the_decoders(phase, rate):
    plain = {"name": "sgd", "momentum": 0, "schedule": "linear", "warmup": 0, "clip_norm": 0}
    changes = {"encoder": {"train": True, "learning_rate": 1e-4}, "optimizer.learning_rate": 1e-2}
    settings = Settings().updated(changes).updated({phase: plain | {"learning_rate": rate}})
    optimizer = job._optimizer(settings[phase], 4, settings)
    ones = {"encoder": {"kernel": np.ones(1)}, "words": {"encoder": np.ones(1)}}
    state = optimizer.init(ones)
    for share in (1, 0.75):
        steps, state = optimizer.update(ones, state, ones)
        np.testing.assert_allclose(jax.tree.leaves(steps), [[-share * rate / 100], [-share * rate]], 1e-5)
