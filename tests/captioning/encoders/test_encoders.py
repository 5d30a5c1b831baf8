import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from safetensors.numpy import save_file

from captioning.models.encoders import weights
from captioning.models.encoders.spec import EncoderSpec, declared
from common.data import hub
from common.errors import UserError
from common.nn.compute import Compute
from tests.captioning.encoders import cases


def assert_recorded(name, features):
    for found, expected in zip(features, json.loads(cases.RECORDED.read_text())[name], strict=True):
        values, norm = cases.sample(found)
        assert list(found.shape) == expected["shape"]
        assert norm == pytest.approx(expected["norm"], rel=1e-4)
        assert np.linalg.norm(values - expected["values"]) < 1e-4 * np.linalg.norm(expected["values"])


@pytest.mark.parametrize(("architecture", "name"), (cases.PRETRAINED | cases.TRANSFORMERS).items())
def test_pretrained_features_are_those_of_pytorch(architecture, name):
    try:
        located = hub.locate(name)
    except UserError as error:
        pytest.skip(f"needs the model hub: {error}")
    spec, params, *_ = weights.pretrained(architecture, name)
    assert_recorded(name, jax.jit(spec.module().apply)({"params": params}, cases.picture(224)))
    if architecture in cases.TRANSFORMERS:  # SigLIP's declaration saves reading these, so it must agree
        files = (hub.read_json(located.beside(f"{n}.json")) for n in ("config", "preprocessor_config"))
        assert spec.configured(*files) == spec


@pytest.mark.parametrize("architecture", cases.RANDOM)
def test_features_from_random_weights_are_those_of_pytorch(architecture, tmp_path):
    path = tmp_path / "random.safetensors"
    save_file(cases.random_resnet(architecture), path)
    spec, params, *_ = weights.pretrained(architecture, str(path))
    path.unlink()
    # Without jit, the deep networks reuse their few compiled layers.
    assert_recorded(f"random {architecture}", spec.module().apply({"params": params}, cases.picture(64)))


def test_a_sharded_sibling_is_built_from_its_config_and_rebuilt_from_json(tmp_path):
    spec, params, _, licence = weights.pretrained("dinov2", cases.write_sibling(tmp_path))
    stored = EncoderSpec(**json.loads(json.dumps(spec.to_json())))
    assert (stored, hash(stored), stored.resize, stored.crop, licence) == (spec, hash(spec), 14, 12, "")
    assert_recorded("sibling", jax.jit(stored.module().apply)({"params": params}, cases.picture(12)))
    with pytest.raises(UserError, match=r"does not fit vit \(its model type is dinov2"):
        weights.pretrained("vit", str(tmp_path))


def test_siglip_keeps_its_name_in_the_feature_cache():
    pictures = {"resize": 224, "crop": 224, "mean": (0.5,) * 3, "std": (0.5,) * 3, "resample": 3}
    assert declared("siglip").identity() == {"architecture": "siglip"} | pictures
    assert declared("siglip", {"heads": 6}).identity() != declared("siglip").identity()


def test_an_encoder_may_come_from_any_module():
    spec = weights.pretrained("captioning.models.encoders.tiny:Tiny", options={"widths": [4, 8]}).spec
    assert (spec.crop, spec.module().widths) == (48, (4, 8))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("alexnet", "one of resnet18"),
        ("absent:Net", "--import"),
        ("json:loads", "subclass"),
        ("tiny", "depth"),
    ],
)
def test_a_wrong_name_or_option_is_explained(name, message):
    with pytest.raises(UserError, match=message):
        declared(name, {"depth": 3}).module()


TOWER = {"side": 3, "width": 16, "hidden": 32, "layers": 1, "heads": 2}
SMALL = {
    "tiny": declared("tiny").module(),
    "resnet": declared("resnet18").module().clone(blocks=(0, 1, 0, 0)),
    "siglip": declared("siglip", TOWER).module(),
    "vit": declared("siglip", TOWER | {"pooling": "class", "activation": "gelu"}).module(),
}


def random_variables(module, images):
    random = np.random.default_rng(0)
    shapes = jax.eval_shape(module.init, jax.random.key(0), images)
    return jax.tree.map(lambda leaf: 0.1 * random.standard_normal(leaf.shape, leaf.dtype), shapes)


@pytest.mark.parametrize("module", SMALL.values(), ids=SMALL)
def test_in_bfloat16_features_stay_close_and_every_parameter_can_learn(module):
    images, halved = cases.picture(48), module.clone(compute=Compute(jnp.bfloat16, "cpu"))
    variables = random_variables(halved, images)
    assert list(variables) == ["params"]

    def loss(variables):
        pooled = halved.apply(variables, images).pooled
        return jnp.square(pooled).sum(), pooled

    gradients, found = jax.jit(jax.grad(loss, has_aux=True))(variables)
    expected = jax.jit(module.apply)(variables, images).pooled
    assert found.dtype == np.float32
    assert np.linalg.norm(found - expected) < 0.03 * np.linalg.norm(expected)
    for path, gradient in jax.tree.leaves_with_path(jax.device_get(gradients)):
        assert gradient.dtype == np.float32 and np.isfinite(gradient).all()
        # Softmax ignores a shift of all its scores.
        assert gradient.any() or "['key']['bias']" in jax.tree_util.keystr(path)
    stepped = jax.tree.map(lambda value, slope: value - 1e-3 * jnp.sign(slope), variables, gradients)
    assert jnp.square(jax.jit(module.apply)(stepped, images).pooled).sum() < jnp.square(expected).sum()


def test_the_tiny_encoder_tells_where_a_thing_is():
    images = np.zeros((2, 48, 48, 3), np.uint8)
    images[0, 18:22, 18:22] = images[1, 26:30, 26:30] = 255
    module = declared("tiny").module()
    pooled, grid = jax.jit(module.apply)(random_variables(module, images), images)
    assert grid.shape[:3] == (2, 6, 6)
    assert not np.allclose(grid[0, 2, 2], grid[1, 3, 3], atol=0.05)
    assert not np.allclose(pooled[0], pooled[1], atol=1e-3)
