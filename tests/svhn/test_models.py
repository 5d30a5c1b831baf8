import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

from common.nn.layers import Dropout
from svhn.models import detector
from svhn.models.columns import ColumnReader
from svhn.models.readers.base import read_views
from svhn.models.six_heads import SixHeads


def plain_report_network(params, crops):
    """The report's table, line by line, in the most ordinary operations."""

    def conv(x, name, size):
        kernel = params[name]["kernel"].reshape(size, size, x.shape[-1], -1)
        y = jax.lax.conv_general_dilated(x, kernel, (1, 1), "VALID", None, None, ("NHWC", "HWIO", "NHWC"))
        return nn.relu(y + params[name]["bias"])

    def norm(x):
        sums = jax.lax.reduce_window(x**2, 0.0, jax.lax.add, (1, 1, 1, 11), (1, 1, 1, 1), "SAME")
        return x / (1 + 0.001 / 9 * sums) ** 0.75

    def pool(x):
        return nn.max_pool(x, (2, 2), (2, 2))

    def dense(x, name):
        return x @ params[name]["kernel"] + params[name]["bias"]

    x = norm(pool(conv(crops[..., None], "conv1", 3)))
    x = pool(norm(conv(x, "conv2", 1)))
    x = norm(pool(conv(x, "conv3", 5)))
    x = norm(conv(x, "conv4", 4))[:, 0, 0]
    heads = [dense(nn.relu(dense(x, f"{name}_hidden")), name) for name in ("length", "digit1", "digit5")]
    return jnp.hstack(heads)


def shapes_of(network):
    return jax.eval_shape(network.init, jax.random.key(0), jnp.zeros((1, 50, 50)))["params"]


@pytest.mark.parametrize(
    ("variant", "count"), [("best", 196_606), ("second", 196_606), ("original", 115_518)]
)
def test_parameter_counts(variant, count):
    assert sum(array.size for array in jax.tree.leaves(shapes_of(SixHeads(variant=variant)))) == count


def test_the_reports_network_equals_its_plain_form_with_gradients():
    rng = np.random.default_rng(0)
    params = jax.tree.map(lambda like: rng.normal(0, 0.15, like.shape).astype("f4"), shapes_of(SixHeads()))
    crops = rng.uniform(0, 255, (2, 50, 50)).astype("f4")  # unscaled, so that the normalisation matters
    mix = rng.normal(size=(2, 29))

    def ours(params, crops):
        lengths, digits = SixHeads().apply({"params": params, "pixels": {"moments": (0, 1)}}, crops)
        return jnp.hstack([lengths, digits[:, 0], digits[:, 4]])

    found, expected = (
        jax.jit(jax.value_and_grad(lambda params, network=network: (network(params, crops) * mix).sum()))(
            params
        )
        for network in (ours, plain_report_network)
    )
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert np.linalg.norm(a - b) <= 1e-3 * np.linalg.norm(b)


def test_dropout_masks_are_unbiased_and_independent():
    drop = jax.jit(lambda key: Dropout(0.25).apply({}, jnp.ones((400, 256)), True, rngs={"dropout": key}))
    first, second = (np.asarray(drop(jax.random.key(seed))) for seed in (0, 1))
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.005)
    assert first.mean() == pytest.approx(1, abs=0.01)
    for other in (second, np.roll(first, 1, 0), np.roll(first, 1, 1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.015


@pytest.mark.parametrize(("variant", "count"), [("best", 10), ("second", 1), ("original", 1)])
def test_only_the_best_variant_has_dropout_on_every_layer(variant, count):
    layers = []

    def note(call, arguments, options, context):
        layers.append(type(context.module) if context.method_name == "__call__" else None)
        return call(*arguments, **options)

    with nn.intercept_methods(note):
        shapes_of(SixHeads(variant=variant))
    assert layers.count(Dropout) == count


def detect(network, variables, pixels):
    scores, offsets = network.apply(variables, pixels)
    return scores, detector.to_boxes(offsets)


@pytest.mark.parametrize(
    ("network", "size", "use"),
    [
        (SixHeads(), (50, 50), SixHeads.apply),
        (ColumnReader((8, 8, 8, 8, 8)), (16, 24), read_views),
        (detector.Detector((8, 8, 8)), (16, 24), detect),
    ],
    ids=["six heads", "columns", "detector"],
)
def test_networks_export_with_a_symbolic_batch_size(network, size, use):
    rng = np.random.default_rng(0)
    pixels = rng.uniform(0, 255, (3, *size)).astype("f4")
    shapes = jax.eval_shape(network.init, jax.random.key(0), pixels)
    variables = jax.tree.map_with_path(
        lambda path, like: rng.normal(path[0].key != "params", 0.1, like.shape).astype("f4"), shapes
    )
    function = jax.jit(lambda pixels: use(network, variables, pixels))
    any_batch = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), *size), jnp.float32)
    found = jax.export.export(function)(any_batch).call(pixels)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4), found, function(pixels))
