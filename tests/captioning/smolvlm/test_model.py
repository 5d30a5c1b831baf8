"""Against what transformers computed, in float32. record.py wrote recorded.json."""

import json
import os
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import unflatten_dict

from captioning.data import views
from captioning.models.decoding import Decoding
from captioning.models.encoders import weights
from captioning.models.features import Extractor
from captioning.models.model import Model
from captioning.models.smolvlm import SmolVLM
from common.errors import UserError
from common.nn.compute import FROZEN, Compute
from common.nn.lora import Adapted, packed
from tests.captioning.smolvlm import cases

RECORDED = json.loads(cases.RECORDED.read_text())
ADAPTER = unflatten_dict(cases.tiny_adapter(), sep="/")
# Each takes a second or two.
PHOTOS = cases.PHOTOS if os.environ.get("OPTOTYPE_TEST_EVERY_PHOTO") else 2


def load(name, rank):
    """A function from a picture to its features, the model, and its frozen variables."""
    spec, params, source, _ = weights.pretrained("smolvlm", name)
    base, compute = SmolVLM(source), Compute(kernels="cpu")
    tokenizer, side = base.tokenizer(), spec.options["tower"]["side"] // spec.options["square"]
    extractor = Extractor(spec, side, compute)
    model = Model(extractor, base.decoder(tokenizer, rank, compute), Decoding(tokenizer.special, cases.STEPS))
    extract, (params, frozen) = jax.jit(extractor.__call__), jax.device_put((params, base.frozen_variables()))
    return lambda image: extract(params, views.pixels(image, spec.crop, spec)[None]), model, frozen


@pytest.fixture(scope="module")
def real():
    try:
        return load(cases.NAME, 0)
    except UserError as error:
        pytest.skip(f"needs the model hub: {error}")


@cache
def forced(model):
    return jax.jit(lambda variables, features, tokens: model.logits(variables, features, tokens, None)[0])


def check(name, model, variables, features):
    tokens, logits = RECORDED[name]["tokens"], RECORDED[name]["logits"]
    targets = np.resize(tokens, (1, 1, cases.STEPS))
    found = forced(model)(variables, features, targets)[0, 0, : len(tokens)]
    np.testing.assert_allclose(cases.sampled(found), logits, atol=1e-3, rtol=0)
    assert model.generate(variables, features).tokens[0, : len(tokens)].tolist() == tokens


def test_a_sibling_with_an_adapter_matches_transformers_with_it_merged(tiny):
    see, model, frozen = load(tiny, 2)
    check("tiny", model, frozen | ADAPTER, see(cases.waves()))


@pytest.mark.slow
def test_the_real_model_matches_transformers(real):
    see, model, frozen = real
    check("waves", model, frozen, see(cases.waves()))


def test_the_real_model_matches_transformers_on_photos(real_data, real):
    see, model, frozen = real
    for n, photo in enumerate(cases.photos(real_data)[:PHOTOS]):
        check(f"photo {n}", model, frozen, see(photo))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("rows", [1, 9])
def test_an_adapted_layers_gradients_are_those_of_the_plain_formula(rows, transposed):
    random = np.random.default_rng(0)
    x, kernel, down, up = (
        random.normal(size=s).astype(np.float32) for s in ((rows, 6), (6, 5), (6, 2), (2, 5))
    )
    kernel = kernel.astype(jnp.bfloat16)
    frozen = {"kernel": packed(kernel)} | ({"transposed": packed(kernel).T} if transposed else {})
    layer = Adapted(5, 2, Compute(kernels="cpu"))

    def ours(x, params):
        return jnp.sin(layer.apply({FROZEN: frozen, "params": params}, x)).sum()

    def plain(x, params):
        return jnp.sin(x @ (kernel.astype(np.float32) + params["down"] @ params["up"])).sum()

    found, expected = (jax.jit(jax.grad(f, (0, 1)))(x, {"down": down, "up": up}) for f in (ours, plain))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), found, expected)
