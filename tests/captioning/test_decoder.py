from dataclasses import replace
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit, log_softmax, softmax

from captioning.models import captions as reading
from captioning.models.decoders.base import Decoder, Prediction
from captioning.models.decoders.llama import Llama, Shape
from captioning.models.decoders.recurrent import Recurrent
from captioning.models.decoders.transformer import Transformer
from captioning.models.decoding import Decoding
from captioning.models.features import _pool
from captioning.models.model import Model
from captioning.text.tokenizer import SpecialIds
from captioning.text.vocabulary import END, FIRST_WORD, START, Vocabulary
from common.nn.compute import FROZEN, Compute
from common.nn.products import product

RANDOM = np.random.default_rng(0)
FEATURES = {"pooled": RANDOM.random((6, 10), np.float32), "grid": RANDOM.random((6, 4, 5), np.float32)}
TARGETS = RANDOM.integers(FIRST_WORD, 12, (6, 5))
WORDS = Vocabulary("abcdefgh")
SMALL = {"vocabulary_size": 12, "embedding": 7, "hidden": 8}
DECODERS = {
    "lstm": Recurrent(**SMALL),
    "channel": Recurrent(cell="gru", attention="channel", **SMALL),
    "spatial": Recurrent(attention="spatial", image="every_step", tie_embeddings=True, dropout=0.5, **SMALL),
    "transformer": Transformer(vocabulary_size=12, embedding=8, hidden=6, heads=2, dropout=0.5),
    "llama": Llama(Shape(2, 5, 6, 4, 2, 4, 50.0, 1e-5), 2, (1, 2), (3,), vocabulary_size=12),
}


class Recital(Decoder):
    """Prefers at each position the token that its frozen script has there, and otherwise a low id."""

    def setup(self):
        self.script = self.variable(FROZEN, "script", jnp.zeros, 1, int)
        self.strength = self.param("strength", nn.initializers.constant(100.0), ())

    def __call__(self, features, tokens, train=False):
        return self.strength * jnp.zeros((*tokens.shape, self.vocabulary_size))

    def prefill(self, features, steps):
        return ()

    def extend(self, cache, tokens, position):
        ids = jnp.arange(self.vocabulary_size)
        logits = self.strength * (ids == self.script.value[position]) - ids
        return cache, Prediction(jnp.tile(logits, (len(tokens), 1)))


def build(decoder, **decoding):
    model = Model(None, decoder, Decoding(**{"special": WORDS.special, "max_words": 20} | decoding))
    shapes = jax.eval_shape(decoder.init, jax.random.key(0), FEATURES, TARGETS[:, None])
    random = np.random.default_rng(1)
    statistics = jax.tree.map(lambda s: np.full(s.shape, 0.5, np.float32), shapes.pop("batch_stats", {}))
    weights = jax.tree.map(lambda s: 0.5 * random.standard_normal(s.shape, np.float32), shapes)
    return model, weights | {"batch_stats": statistics}


def forced_logits(model, variables, targets):
    return np.array(jax.jit(model.logits)(variables, FEATURES, targets, None)[0])


def greedy(model, variables):
    return reading.read(jax.device_get(model.generate(variables, FEATURES)), WORDS)


def reports_model(params, cell):
    """The report's equations, in float64."""
    p = jax.tree.map(np.float64, params)
    f = np.float64(FEATURES["pooled"])

    def affine(layer, x):
        return x @ layer["kernel"] + layer["bias"]

    def advance(x, h, c):
        from_x, from_h = affine(p["input_gates"], x), h @ p["hidden_gates"]["kernel"]
        if cell == "lstm":
            i, forget, g, o = np.split(from_x + from_h, 4, 1)
            c = expit(forget) * c + expit(i) * np.tanh(g)
            return expit(o) * np.tanh(c), c
        r, z, _ = np.split(expit(from_x + from_h), 3, 1)
        return z * h + (1 - z) * np.tanh(from_x[:, 16:] + r * from_h[:, 16:]), c

    norm = p["image_norm"]["BatchNorm_0"]
    image = (affine(p["image_projection"], f) - 0.5) / np.sqrt(0.5 + 1e-5) * norm["scale"] + norm["bias"]
    h, c = advance(image, np.zeros((6, 8)), np.zeros((6, 8)))
    word_query, hidden_query = p["word_query"]["Linear_0"], p["hidden_query"]["Linear_0"]
    w = np.vstack([word_query["kernel"], hidden_query["kernel"]])
    w_prime = np.vstack([p["word_mix"]["kernel"], p["channel_mix"]["kernel"]])
    for words in [np.full(6, START), *TARGETS.T[:-1]]:
        e = p["words"]["embedding"][words] * np.sqrt(7)
        a = softmax(np.hstack([e, h]) @ w + word_query["bias"], axis=1)
        h, c = advance(np.hstack([e, a * f]) @ w_prime + p["word_mix"]["bias"], h, c)
        yield h @ p["output_words"]["embedding"].T + p["word_bias"]


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_channel_attention_follows_the_reports_equations(cell):
    model, variables = build(Recurrent(cell=cell, attention="channel", **SMALL))
    logits = forced_logits(model, variables, TARGETS[:, None])[:, 0].swapaxes(0, 1)
    np.testing.assert_allclose(logits, list(reports_model(variables["params"], cell)), atol=1e-4)


@pytest.mark.parametrize("name", DECODERS)
def test_cached_decoding_equals_teacher_forcing(name):
    """Step by step on given captions, three of which share each picture; then in a greedy caption."""
    model, variables = build(DECODERS[name], max_words=8)
    apply = partial(model.decoder.apply, variables)
    extend = jax.jit(partial(apply, method="extend"))
    targets = np.random.default_rng(2).integers(FIRST_WORD, 12, (6, 3, 9))
    forced = forced_logits(model, variables, targets)
    prefilled = jax.jit(lambda: apply(FEATURES, 9, method="prefill"))()
    for caption in range(3):
        cache = prefilled
        for position, tokens in enumerate([np.full(6, START), *targets[:, caption, :-1].T]):
            cache, prediction = extend(cache, tokens, position)
            np.testing.assert_allclose(prediction.logits, forced[:, caption, position], atol=1e-4)
    if model.decoder.has_heat_maps:
        np.testing.assert_allclose(prediction.attention @ np.ones(4), 1, atol=1e-5)

    tokens, mask, log_probability, _ = jax.device_get(model.generate(variables, FEATURES))
    forced = forced_logits(model, variables, tokens[:, None])[:, 0]
    forced[..., :END] = forced[:, 0, END] = -np.inf
    np.testing.assert_array_equal(forced.argmax(-1)[mask], tokens[mask])
    for row, chances in enumerate(log_softmax(forced, -1)):
        whole = [*tokens[row][mask[row] & (tokens[row] != END)], END]
        assert log_probability[row] == pytest.approx(chances[range(len(whole)), whole].sum(), abs=1e-3)


@pytest.mark.parametrize("key", [None, 0])
def test_leaving_out_the_finished_rows_changes_no_caption(key):
    model, variables = build(Recurrent(attention="spatial", image="every_step", **SMALL), no_repeat_ngram=3)
    variables["params"]["word_bias"][END] += 25
    random = np.random.default_rng(2)
    features = {name: random.normal(0, 3, (200, *array.shape[1:])) for name, array in FEATURES.items()}
    drawn = None if key is None else jax.random.key(key)
    whole = jax.device_get(model.generate(variables, features, drawn))
    model = replace(model, decoding=replace(model.decoding, drop_finished=True))
    narrowing = jax.device_get(model.generate(variables, features, drawn))
    assert any(0 < count < 200 // 9 for count in whole.mask.sum(0))
    np.testing.assert_array_equal(narrowing[:2], whole[:2])
    np.testing.assert_allclose(narrowing.log_probability, whole.log_probability, atol=1e-2)
    np.testing.assert_allclose(narrowing.attention[whole.mask], whole.attention[whole.mask], atol=1e-4)


def test_a_model_that_never_ends_is_cut_off_after_twenty_ordinary_words_with_low_confidence():
    model, variables = build(DECODERS["lstm"])
    variables["params"]["word_bias"][:FIRST_WORD] = [100, 100, 100, -100]
    for caption in greedy(model, variables):
        assert len(caption.text.split()) == 20 and caption.cut_off and 0 < caption.confidence < 0.01


def test_a_caption_is_never_empty_and_nothing_follows_its_end():
    model, variables = build(DECODERS["lstm"])
    variables["params"]["word_bias"][END] = 100
    for caption in greedy(model, variables):
        assert len(caption.ids) == len(caption.text) == 1 and not caption.cut_off


@pytest.mark.parametrize(
    ("ngram", "script", "expected"),
    [
        (0, [5, 6, 7, 5, 6, 7, 9], [5, 6, 7, 5, 6, 7, 9]),
        (3, [5, 6, 7, 5, 6, 7, 9], [5, 6, 7, 5, 6, 0, 9]),
        (3, [4, 6, 7, 5, 6, 7, 9], [4, 6, 7, 5, 6, 0, 9]),  # 4 is 5 with a capital
        (3, [0, 0, 0, 0, 9], [0, 0, 0, 2, 9]),
        (2, [5, 6, 7, 5, 6, 9], [5, 6, 7, 5, 0, 9]),
        (0, [9, 1, 8, 9], [0, 0, 0, 9]),
    ],
)
def test_decoding_follows_the_tokenizers_own_ids_and_repeats_no_phrase(ngram, script, expected):
    special = SpecialIds(start=8, end=9, banned=(1, 8), lower_case=(0, 1, 2, 3, 5, 5, 6, 7, 8, 9))
    model = Model(None, Recital(vocabulary_size=10), Decoding(special, 8, ngram))
    variables = model.initialize_decoder(jax.random.key(0), FEATURES)
    assert set(variables) == {"params"}
    tokens, mask, *_ = model.generate(variables | {FROZEN: {"script": np.resize(script, 9)}}, FEATURES)
    assert np.array(tokens)[0, mask[0]].tolist() == expected


def test_samples_follow_the_models_probabilities():
    model, variables = build(DECODERS["lstm"], max_words=1)
    first = model.generate(variables, FEATURES, jax.random.key(0), 4000).tokens[:, 0]
    expected = softmax(forced_logits(model, variables, TARGETS[:, None])[:, 0, 0, FIRST_WORD:], axis=1)
    shares = [np.bincount(row, minlength=12)[FIRST_WORD:] / 4000 for row in np.reshape(first, (6, -1))]
    np.testing.assert_allclose(shares, expected, atol=0.03)


def test_batch_norm_statistics_do_not_lag():
    model, variables = build(Recurrent(image="every_step", **SMALL))
    variables["batch_stats"]["image_norm"]["count"] = np.float32(0)
    _, updates = model.decoder.apply(variables, FEATURES, True, method="start", mutable="batch_stats")
    mean = updates["batch_stats"]["image_norm"]["BatchNorm_0"]["mean"]
    np.testing.assert_allclose(mean, FEATURES["pooled"].mean(0), 1e-5)


@pytest.mark.parametrize(("cells", "side"), [(14, 7), (7, 5), (3, 4), (6, 6)])
def test_a_region_is_the_mean_of_its_part_of_the_picture(cells, side):
    grid = np.random.default_rng(3).random((2, cells, cells, 3), np.float32)
    enlarged = grid.repeat(side, 1).repeat(side, 2)
    expected = [part.mean((1, 2)) for band in np.split(enlarged, side, 1) for part in np.split(band, side, 2)]
    np.testing.assert_allclose(_pool(grid, side), np.stack(expected, 1), atol=1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.03)])
def test_the_products_gradients_are_those_of_a_matrix_product(dtype, tolerance):
    inputs, kernel, gradient = (RANDOM.random(shape, np.float32) for shape in [(2, 3, 4), (4, 5), (2, 3, 5)])
    outputs, backward = jax.vjp(lambda *factors: product(*factors, Compute(dtype, "cpu")), inputs, kernel)
    expected = [inputs @ kernel, gradient @ kernel.T, np.einsum("abi,abo->io", inputs, gradient)]
    for found, wanted in zip([outputs, *backward(gradient)], expected, strict=True):
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, wanted, rtol=tolerance)
