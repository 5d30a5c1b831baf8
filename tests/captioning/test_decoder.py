import jax
import numpy as np
import pytest
from scipy.special import expit, softmax

from captioning.models.decoders.recurrent import Decoder
from captioning.models.decoding import allowed, generate
from captioning.text.vocabulary import END, FIRST_WORD, PAD, START
from common.nn.compute import Compute
from common.nn.products import product

RANDOM = np.random.default_rng(0)
FEATURES = {"pooled": RANDOM.random((6, 10), np.float32), "grid": RANDOM.random((6, 4, 5), np.float32)}
TARGETS = RANDOM.integers(FIRST_WORD, 12, (6, 5))


def build(**settings):
    decoder = Decoder(12, embedding=7, hidden=8, **settings)
    shapes = jax.eval_shape(decoder.init, jax.random.key(0), FEATURES, TARGETS)
    random = np.random.default_rng(1)
    params = jax.tree.map(lambda s: 0.5 * random.standard_normal(s.shape, np.float32), shapes["params"])
    statistics = jax.tree.map(lambda s: np.full(s.shape, 0.5, np.float32), shapes["batch_stats"])
    return decoder, {"params": params, "batch_stats": statistics}


def greedy(decoder, variables):
    return np.asarray(jax.jit(lambda v: generate(decoder, v, FEATURES, 20).tokens)(variables))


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
    decoder, variables = build(cell=cell, attention="channel")
    logits = jax.jit(decoder.apply)(variables, FEATURES, TARGETS)
    np.testing.assert_allclose(logits, list(reports_model(variables["params"], cell)), atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"cell": "gru", "attention": "channel"},
        {"attention": "spatial", "image": "every_step", "tie_embeddings": True, "dropout": 0.5},
    ],
)
def test_greedy_decoding_agrees_with_teacher_forcing(settings):
    decoder, variables = build(**settings)
    tokens = greedy(decoder, variables)
    forced = allowed(jax.jit(decoder.apply)(variables, FEATURES, tokens), np.arange(21)).argmax(-1).T
    np.testing.assert_array_equal(forced[tokens != PAD], tokens[tokens != PAD])


@pytest.mark.parametrize("key", [None, 0])
def test_leaving_out_the_finished_rows_changes_no_caption(key, monkeypatch):
    decoder, variables = build(attention="spatial", image="every_step")
    variables["params"]["word_bias"][END] += 25
    random = np.random.default_rng(2)
    features = {name: random.normal(0, 3, (200, *array.shape[1:])) for name, array in FEATURES.items()}

    def captions(fewest_rows):
        monkeypatch.setattr("captioning.models.decoding.FEWEST_ROWS", fewest_rows)
        drawn = None if key is None else jax.random.key(key)
        return jax.device_get(jax.jit(lambda v: generate(decoder, v, features, 20, drawn))(variables))

    narrowing, whole = captions(4), captions(1000)
    real = whole.tokens != PAD
    assert any(0 < count < 200 // 3 for count in real.sum(0))
    np.testing.assert_array_equal(narrowing.tokens, whole.tokens)
    np.testing.assert_allclose(narrowing.attention[real], whole.attention[real], atol=1e-4)


def test_a_model_that_never_ends_returns_twenty_ordinary_words():
    decoder, variables = build()
    variables["params"]["word_bias"][:FIRST_WORD] = [100, 100, 100, -100]
    tokens = greedy(decoder, variables)
    assert (tokens[:, :20] >= FIRST_WORD).all() and (tokens[:, 20:] == PAD).all()


def test_a_caption_is_never_empty_and_nothing_follows_its_end():
    decoder, variables = build()
    variables["params"]["word_bias"][END] = 100
    tokens = greedy(decoder, variables)
    assert (tokens[:, 0] >= FIRST_WORD).all() and (tokens[:, 1] == END).all() and (tokens[:, 2:] == PAD).all()


def test_samples_follow_the_models_probabilities():
    decoder, variables = build()
    first = jax.jit(lambda v: generate(decoder, v, FEATURES, 1, jax.random.key(0), 4000).tokens[:, 0])(
        variables
    )
    expected = softmax(jax.jit(decoder.apply)(variables, FEATURES, TARGETS)[0, :, FIRST_WORD:], axis=1)
    shares = [np.bincount(row, minlength=12)[FIRST_WORD:] / 4000 for row in np.reshape(first, (6, -1))]
    np.testing.assert_allclose(shares, expected, atol=0.03)


def test_batch_norm_statistics_do_not_lag():
    decoder, variables = build(image="every_step")
    variables["batch_stats"]["image_norm"]["count"] = np.float32(0)
    _, updates = decoder.apply(variables, FEATURES, True, method="start", mutable="batch_stats")
    mean = updates["batch_stats"]["image_norm"]["BatchNorm_0"]["mean"]
    np.testing.assert_allclose(mean, FEATURES["pooled"].mean(0), 1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.03)])
def test_the_products_gradients_are_those_of_a_matrix_product(dtype, tolerance):
    inputs, kernel, gradient = (RANDOM.random(shape, np.float32) for shape in [(2, 3, 4), (4, 5), (2, 3, 5)])
    outputs, backward = jax.vjp(lambda *factors: product(*factors, Compute(dtype, "cpu")), inputs, kernel)
    expected = [inputs @ kernel, gradient @ kernel.T, np.einsum("abi,abo->io", inputs, gradient)]
    for found, wanted in zip([outputs, *backward(gradient)], expected, strict=True):
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, wanted, rtol=tolerance)
