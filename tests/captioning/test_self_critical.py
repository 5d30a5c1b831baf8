import jax
import numpy as np
import pytest

from captioning.models.decoders.recurrent import Decoder
from captioning.models.model import Model
from captioning.text import corpus
from captioning.text.vocabulary import END, PAD
from captioning.training import self_critical


def test_the_reward_counts_the_end():
    built = corpus.build([["a dog plays with a ball"], ["a cat sits"], ["two men run"]], 1, 20)
    whole = built.tokens[0]
    tokens = np.stack([whole, np.where(whole == END, PAD, whole)])
    ended, cut_off = self_critical.Reward(built)(np.array([0]), tokens[None])[0]
    assert ended == pytest.approx(10) and cut_off < ended


def test_descent_favours_the_better_caption_whatever_the_rewards_level():
    model = Model(None, Decoder(8, embedding=4, hidden=4), 1)
    features = {"pooled": np.ones((1, 3), np.float32)}
    variables = jax.jit(model.initialize_decoder)(jax.random.key(0), features)
    gradient = jax.jit(jax.grad(self_critical.loss(model), has_aux=True))

    def bias_gradient(*rewards):
        batch = {"inputs": features, "tokens": np.array([[[4], [5]]]), "rewards": np.array([rewards])}
        return gradient(variables, batch, None)[0]["params"]["word_bias"]

    np.testing.assert_allclose(bias_gradient(1.0, 0.0), [0, 0, 0, 0, -0.5, 0.5, 0, 0], atol=1e-6)
    np.testing.assert_allclose(bias_gradient(6.0, 5.0), bias_gradient(1.0, 0.0), atol=1e-6)
