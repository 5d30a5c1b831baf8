import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from common.nn.compute import Compute
from common.nn.layers import BatchNorm, Conv, Dropout, max_pool
from common.nn.products import product

both_kernels = pytest.mark.parametrize("kernels", ["cpu", "xla"])


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def relative_error(found, expected):
    assert found.shape == expected.shape
    return np.linalg.norm(np.float32(found) - expected) / np.linalg.norm(expected)


def value_and_gradients(function, *arguments):
    value, backward = jax.vjp(function, *arguments)
    return function(*arguments), value, backward(jnp.asarray(normal(9, *value.shape), value.dtype))


def assert_agree(ours, theirs, *arguments, tolerance=1e-5):
    found, expected = (jax.jit(value_and_gradients, static_argnums=0)(f, *arguments) for f in (ours, theirs))
    assert max(jax.tree.leaves(jax.tree.map(relative_error, found, expected))) < tolerance


def conv_params(kernel, inputs, outputs):
    return {"params": {"kernel": normal(1, kernel, kernel, inputs, outputs), "bias": normal(2, outputs)}}


@pytest.mark.parametrize(
    ("rows", "columns", "inputs", "kernel", "stride", "padding"),
    [
        (8, 12, 16, 3, 1, "SAME"),
        (7, 10, 8, 3, 1, "VALID"),
        (5, 6, 8, 3, 1, 3),
        (9, 12, 16, 5, 1, "VALID"),
        (1, 2, 24, 3, 1, "SAME"),
        (4, 4, 20, 4, 1, "VALID"),
        (9, 8, 1, 5, 1, "SAME"),
        (5, 51, 8, 3, 2, "SAME"),
        (8, 11, 3, 3, 2, "SAME"),
        (8, 11, 20, 3, 2, 1),
        (10, 9, 20, 3, 2, "VALID"),
        (6, 7, 8, 2, 2, "VALID"),
        (12, 9, 3, 7, 2, 3),
        (9, 8, 3, 4, 4, "VALID"),
        (6, 7, 8, 1, 2, "SAME"),
    ],
)
def test_conv_has_the_values_and_gradients_of_flax(rows, columns, inputs, kernel, stride, padding):
    arguments = conv_params(kernel, inputs, 18), normal(0, 3, rows, columns, inputs)
    ours = [Conv(18, kernel, stride, padding, compute=Compute(kernels=name)) for name in ("cpu", "xla")]
    theirs = nn.Conv(18, (kernel, kernel), stride, padding)
    assert_agree(
        lambda *both: jnp.stack([each.apply(*both) for each in ours]),
        lambda *both: jnp.stack([theirs.apply(*both)] * 2),
        *arguments,
    )


@both_kernels
@pytest.mark.parametrize("platform", ["cpu", "cuda"])
def test_the_argument_alone_chooses_the_kernels(kernels, platform):
    conv = jax.jit(Conv(8, compute=Compute(kernels=kernels)).apply)
    exported = jax.export.export(conv, platforms=[platform])(conv_params(3, 8, 8), normal(0, 2, 8, 8, 8))
    assert ("stablehlo.convolution" in exported.mlir_module()) == (kernels == "xla")
    assert ("_winograd" in exported.mlir_module()) == (kernels == "cpu")


@both_kernels
@pytest.mark.parametrize("kernel", [1, 3, 4])
def test_conv_in_bfloat16_stays_close_to_float32(kernel, kernels):
    ours = Conv(18, kernel, compute=Compute(jnp.bfloat16, kernels))
    arguments = conv_params(kernel, 16, 18), normal(0, 2, 6, 6, 16)
    assert jax.eval_shape(ours.apply, *arguments).dtype == jnp.bfloat16
    assert_agree(ours.apply, nn.Conv(18, (kernel, kernel)).apply, *arguments, tolerance=2e-2)


@both_kernels
@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-6), (jnp.bfloat16, 1e-2)])
def test_a_product_has_the_values_and_gradients_of_matmul(kernels, dtype, tolerance):
    ours = partial(product, compute=Compute(dtype, kernels))
    assert_agree(ours, jnp.matmul, normal(0, 2, 3, 16), normal(1, 16, 5), tolerance=tolerance)


class EveryLayer(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = max_pool(BatchNorm(False)(Conv(8)(Conv(8, stride=2)(x))))
        return product(Dropout(0.5)(x, train=True), normal(1, 8, 3), Compute())


def test_layers_and_their_gradients_export_with_a_symbolic_batch_size():
    variables = jax.jit(EveryLayer().init)(jax.random.key(0), normal(0, 1, 10, 10, 3))

    @jax.jit
    @jax.value_and_grad
    def loss(x):
        y, _ = EveryLayer().apply(variables, x, rngs={"dropout": jax.random.key(1)}, mutable=True)
        return jnp.square(y).sum()

    any_batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 10, 10, 3"), jnp.float32)
    exported, x = jax.export.export(loss)(any_batch), normal(0, 3, 10, 10, 3)
    assert max(map(relative_error, exported.call(x), loss(x))) < 1e-5


@pytest.mark.parametrize("stride", [1, 2])
def test_conv_maps_over_an_ensemble(stride):
    params = jax.tree.map(lambda array: np.stack([array, array[::-1]]), conv_params(3, 8, 8))
    ours, theirs = (
        jax.vmap(m.apply, (0, None))
        for m in (Conv(8, 3, stride, compute=Compute(kernels="cpu")), nn.Conv(8, (3, 3), stride))
    )
    assert_agree(ours, theirs, params, normal(0, 2, 6, 6, 8))


def test_conv_starts_from_the_parameters_of_flax():
    x = normal(0, 1, 4, 4, 2)
    ours, theirs = (jax.jit(m.init)(jax.random.key(0), x) for m in (Conv(5), nn.Conv(5, (3, 3))))
    jax.tree.map(np.testing.assert_array_equal, ours, theirs)


def test_conv_refuses_a_picture_smaller_than_its_kernel():
    with pytest.raises(ValueError, match="does not fit"):
        Conv(4, 5, padding="VALID").apply(conv_params(5, 8, 4), normal(0, 1, 4, 9, 8))


@pytest.mark.parametrize("use_running_average", [False, True])
def test_batch_norm_has_the_values_statistics_and_gradients_of_flax(use_running_average):
    def apply(layer, params, x):
        statistics = {"mean": normal(3, 6), "var": normal(4, 6) ** 2 + 1}
        variables = {"params": params, "batch_stats": statistics}
        y, updated = layer(use_running_average, momentum=0.9).apply(variables, x, mutable=True)
        return y + updated["batch_stats"]["mean"] + 2 * updated["batch_stats"]["var"]

    params = {"scale": normal(1, 6), "bias": normal(2, 6)}
    assert_agree(partial(apply, BatchNorm), partial(apply, nn.BatchNorm), params, 2 + normal(0, 4, 5, 3, 6))


def test_max_pool_has_the_values_and_gradients_of_flax_even_with_ties():
    x = normal(0, 2, 7, 9, 3).round()
    assert_agree(max_pool, lambda x: nn.max_pool(x, (2, 2), (2, 2)), x, tolerance=1e-7)


SHARDED_STEP = """
import sys, flax.linen as nn, jax, numpy as np
from common.nn.compute import Compute
from common.nn.layers import BatchNorm, Conv, max_pool

compute = Compute(kernels=sys.argv[1])
model = nn.Sequential([Conv(8, 3, 2, compute=compute), BatchNorm(False), Conv(8, compute=compute), max_pool])
x = np.random.default_rng(0).standard_normal((4, 12, 12, 3), dtype=np.float32)
variables = jax.jit(model.init)(jax.random.key(0), x)
step = jax.jit(jax.grad(lambda *arguments: (model.apply(*arguments, mutable=True)[0] ** 2).mean(), (0, 1)))
sharded = jax.device_put(x, jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "data"), jax.P("data")))
compiled = step.lower(variables, sharded).compile()
assert "all-reduce" in compiled.as_text() and "all-gather" not in compiled.as_text()
check = lambda found, expected: np.testing.assert_allclose(found, expected, atol=1e-5)
jax.tree.map(check, compiled(variables, sharded), step(variables, x))
"""


@both_kernels
def test_a_sharded_batch_gives_the_same_gradients_and_is_never_gathered(kernels):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run(
        [sys.executable, "-c", SHARDED_STEP, kernels],
        env=environment,
        cwd=Path(__file__).parents[2],
        check=True,
    )
